package main

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/tests/rig"
)

// result is one system on one input.
type result struct {
	name        string
	wall, cpu   time.Duration
	bytes, peak int64
	// refused counts the writes that got a 400: some samples were not stored.
	refused atomic.Int64
	answers []rig.Answer
	// quiet and live hold each query's median time, and first that of its first round.
	quiet, live, first []time.Duration
}

func measure(s system, in *input, root string) (*result, error) {
	dir, err := os.MkdirTemp(root, s.name)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	p, err := s.start(dir)
	if err != nil {
		return nil, err
	}
	defer p.Kill()
	r := &result{name: s.name}
	for _, step := range []func() error{
		func() error { return r.load(s, p, in) },
		func() (err error) { r.bytes, err = folderSize(filepath.Join(dir, "data")); return err },
		func() error { return r.ask(p, in.queries) },
		func() error { return r.askDuringIngest(s, p, in) },
		func() (err error) { r.peak, err = p.PeakMemory(); return err },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *result) load(s system, p *rig.Process, in *input) error {
	before, err := p.CPU()
	if err != nil {
		return err
	}
	start := time.Now()
	if err := r.send(s, p, in.otlp, in.senders, 0); err != nil {
		return err
	}
	r.wall = time.Since(start)
	if err := s.settle(p); err != nil {
		return err
	}
	after, err := p.CPU()
	r.cpu = after - before
	return err
}

// send sends each sender's bodies, spread over a time or as fast as they are taken.
func (r *result) send(s system, p *rig.Process, otlp bool, senders [][][]byte, over time.Duration) error {
	start := time.Now()
	return host.Real{}.Each(len(senders), len(senders), func(_, sender int) error {
		for i, body := range senders[sender] {
			due := (float64(i) + float64(sender)/float64(len(senders))) / float64(len(senders[sender]))
			time.Sleep(time.Until(start.Add(time.Duration(due * float64(over)))))
			var (
				reply rig.Reply
				err   error
			)
			if otlp {
				reply, err = p.Do(http.MethodPost, s.otlpPath, body, "Content-Type", "application/x-protobuf")
			} else {
				reply, err = p.Write(body)
			}
			if reply.Status == http.StatusBadRequest || bytes.Contains(reply.Body, []byte("rejected")) {
				r.refused.Add(1)
			} else if _, err := rig.OK(reply, err); err != nil {
				return err
			}
		}
		return nil
	})
}

func folderSize(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = e.Info(); err == nil {
				size += info.Size()
			}
		}
		return err
	})
	return size, err
}

// ask keeps each query's answer, and then times the queries in rounds.
func (r *result) ask(p *rig.Process, queries []query) (err error) {
	for _, q := range queries {
		answer, err := p.Query(q.Query)
		if err != nil {
			return err
		}
		r.answers = append(r.answers, answer)
	}
	const leastRounds, mostRounds, patience = 5, 31, 10 * time.Second
	start := time.Now()
	r.quiet, err = medians(p, queries, func(round int) bool { return round < leastRounds || round < mostRounds && time.Since(start) < patience })
	return err
}

func (r *result) askDuringIngest(s system, p *rig.Process, in *input) (err error) {
	if in.live == nil {
		return nil
	}
	sent := make(chan error, 1)
	go func() { sent <- r.send(s, p, false, in.live, liveTime) }()
	r.live, err = medians(p, in.liveQueries, func(int) bool { return len(sent) == 0 })
	return errors.Join(err, <-sent)
}

func medians(p *rig.Process, queries []query, another func(round int) bool) ([]time.Duration, error) {
	times := make([][]time.Duration, len(queries))
	var scratch bytes.Buffer
	for round := 0; another(round); round++ {
		for i, q := range queries {
			took, err := p.Time(q.Path(), &scratch)
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], took)
		}
	}
	var middle []time.Duration
	for _, list := range times {
		middle = append(middle, quantile(list, 0.5))
	}
	return middle, nil
}

func quantile(list []time.Duration, q float64) time.Duration {
	slices.Sort(list)
	return list[int(q*float64(len(list)))]
}
