package main

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/folder"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

// timedStore keeps how long the PUT of each batch took.
type timedStore struct {
	objstore.Store
	took sync.Map
	puts atomic.Int64
}

func (s *timedStore) Create(ctx context.Context, key string, data []byte) error {
	start := time.Now()
	err := s.Store.Create(ctx, key, data)
	if strings.HasPrefix(key, layout.InboxRoot) {
		s.took.Store(path.Base(key), time.Since(start))
		s.puts.Add(1)
	}
	return err
}

// acknowledgements measures how much longer a write takes than its PUT, with 20
// senders that each write as soon as the last was acknowledged.
func acknowledgements(dir string) error {
	const senders = 20
	onDisk, err := folder.Open(filepath.Join(dir, "acknowledgements"))
	if err != nil {
		return err
	}
	simulated := memstore.New(host.Real{})
	simulated.Behave(memstore.Behavior{Latency: memstore.S3Latency()})
	shards, _ := workload.NewFleet(200, time.Now().Add(-time.Hour), 1).Scrape(160)
	var bodies [][]byte
	for _, shard := range shards {
		bodies = append(bodies, shard...)
	}
	fmt.Printf("\n### Acknowledgement: %d writes of 2,000 samples from %d senders\n\n", len(bodies), senders)
	fmt.Println("| Store | PUTs a write | PUT, median | Beyond the PUT, median | Beyond the PUT, p99 |\n|---|---|---|---|---|")
	for _, backend := range []struct {
		name string
		objstore.Store
	}{{"folder", onDisk}, {"simulated S3", simulated}} {
		store := &timedStore{Store: backend.Store}
		silt, err := rig.Embed(store, host.Real{})
		if err != nil {
			return err
		}
		puts, beyond := make([]time.Duration, len(bodies)), make([]time.Duration, len(bodies))
		err = host.Real{}.Each(len(bodies), senders, func(_, i int) error {
			start := time.Now()
			reply, err := rig.OK(silt.Write(bodies[i]))
			if put, ok := store.took.Load(reply.Header.Get("X-Silt-Commit-Token")); ok {
				puts[i], beyond[i] = put.(time.Duration), time.Since(start)-put.(time.Duration)
			} else if err == nil {
				err = fmt.Errorf("write %d was acknowledged with no PUT", i)
			}
			return err
		})
		if silt.Close(); err != nil {
			return err
		}
		round := func(list []time.Duration, q float64) time.Duration {
			return quantile(list, q).Round(10 * time.Microsecond)
		}
		fmt.Printf("| %s | %.2f | %v | %v | %v |\n", backend.name, float64(store.puts.Load())/float64(len(bodies)),
			round(puts, 0.5), round(beyond, 0.5), round(beyond, 0.99))
	}
	return nil
}
