package conformance

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/query/prom"
	"github.com/siltdb/silt/shared/snapshot"
	"github.com/siltdb/silt/tests/rig"
	"github.com/siltdb/silt/tests/workload"
)

func TestColdQueryOfAMonthTakesFewRequests(t *testing.T) {
	const days, hosts, day = 30, 20, 24 * time.Hour
	s, first := start(t), base.Add(-(days+1)*day)
	for d := range days {
		for _, offset := range []time.Duration{-11 * time.Hour, 0, 11 * time.Hour} {
			shards, _ := workload.NewFleet(hosts, first.Add(time.Duration(d)*day+offset), uint64(d)).Scrape(3)
			for _, body := range slices.Concat(shards[:]...) {
				s.ok(s.Write(body))
			}
			require.NoError(t, s.Admin("fold"))
		}
	}
	require.NoError(t, s.Admin("compact?full=true")) // The schedule would wait hours for late data.
	s.store.Behave(memstore.Behavior{Latency: memstore.S3Latency()})
	s.restart()
	before := s.store.Usage().Requests
	answer, err := s.Query(rig.Query{Expr: "sum(count_over_time(node_cpu_seconds_total[1d]))", Start: first.Add(day / 2), End: first.Add(days*day - day/2), Step: day})
	require.NoError(t, err)
	require.Equal(t, slices.Repeat([]float64{hosts * 64 * 9}, days), answer.Values())
	var requests int64
	for op, n := range s.store.Usage().Requests {
		requests += n - before[op]
	}
	t.Logf("%d requests, %d bytes, %.2f s", requests, answer.Stats.Bytes, answer.Stats.Seconds)
	require.LessOrEqual(t, requests, int64(150))
}

// everyKind writes one request with floats, a histogram, an exemplar and metadata.
func (s *silt) everyKind() {
	s.ok(s.Write(workload.Snappy(&prompb.WriteRequest{
		Metadata: []prompb.MetricMetadata{{MetricFamilyName: "m", Help: "Some help."}},
		Timeseries: []prompb.TimeSeries{
			{
				Labels: workload.Labels("m", "kind", "float"), Samples: []prompb.Sample{{Timestamp: ms(0), Value: 0.5}, {Timestamp: ms(sec), Value: 77}},
				Exemplars: []prompb.Exemplar{{Timestamp: ms(0), Value: 3, Labels: []prompb.Label{{Name: "trace_id", Value: "abc"}}}},
			},
			{Labels: workload.Labels("m", "kind", "histogram"), Histograms: []prompb.Histogram{{
				Timestamp: ms(0), Sum: 7, Count: &prompb.Histogram_CountInt{CountInt: 2}, PositiveSpans: []prompb.BucketSpan{{Length: 1}}, PositiveDeltas: []int64{2},
			}}},
		},
	})))
}

// readWith replaces the object at key, and returns all that queries then find of m.
func (s *silt) readWith(key string, data []byte) (found string, err error) {
	ctx := s.t.Context()
	require.NoError(s.t, s.store.Delete(ctx, []string{key}))
	require.NoError(s.t, s.store.Create(ctx, key, data))
	s.Cache.Drop(map[string]bool{key: true})
	result, err := s.Queries.Query(ctx, prom.Request{Unit: s.Unit, Query: "m[1h]", Start: base.Add(time.Minute), End: base.Add(time.Minute)})
	if err != nil {
		return "", err
	}
	err = s.Queries.View(ctx, snapshot.Request[*batch.Batch]{Unit: s.Unit, Span: layout.Always()}, func(view *metrics.View) error {
		exemplars, err := view.Exemplars(ctx, layout.Always(), [][]*labels.Matcher{nil})
		if err != nil {
			return err
		}
		metadata, err := view.Metadata(ctx)
		found = fmt.Sprint(result.Value, exemplars, metadata)
		return err
	})
	return found, err
}

// inBatchAndSegment calls test with the one object that holds everyKind.
func inBatchAndSegment(t *testing.T, test func(t *testing.T, s *silt, key string, data []byte)) {
	for name, prefix := range map[string]string{"batch": layout.InboxRoot, "segment": "data/"} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			if s.everyKind(); name == "segment" {
				require.NoError(t, s.Admin("fold"))
			}
			key := s.keys(prefix)[0]
			object, err := s.store.Get(t.Context(), key)
			require.NoError(t, err)
			test(t, s, key, object.Data)
		})
	}
}

func TestDamagedMetricsNeverGiveAWrongAnswer(t *testing.T) {
	inBatchAndSegment(t, func(t *testing.T, s *silt, key string, data []byte) {
		want, err := s.readWith(key, data)
		require.NoError(t, err)
		require.Regexp(t, `(?s)77.*count:2.*abc.*Some help`, want)
		try := func(damaged []byte) {
			if got, err := s.readWith(key, damaged); err == nil {
				require.Equal(t, want, got)
			} else {
				require.ErrorIs(t, err, fault.Corrupt)
				require.ErrorContains(t, err, key)
			}
		}
		for at := range data {
			try(data[:at])
			for bit := range 8 {
				flipped := slices.Clone(data)
				flipped[at] ^= 1 << bit
				try(flipped)
			}
		}
	})
}

func TestMetricsOfANewerFormatAreRefused(t *testing.T) {
	inBatchAndSegment(t, func(t *testing.T, s *silt, key string, data []byte) {
		// The frame that is read first is all of a batch, and the directory of a segment.
		first := data
		if n := len(data); data[0] == 'M' {
			first = data[n-int(binary.LittleEndian.Uint32(data[n-4:])) : n-4]
		}
		first[2]++
		binary.LittleEndian.PutUint32(first[len(first)-4:], crc32.Checksum(first[:len(first)-4], crc32.MakeTable(crc32.Castagnoli)))
		_, err := s.readWith(key, data)
		require.ErrorIs(t, err, fault.Newer)
		require.ErrorContains(t, err, key)
	})
}
