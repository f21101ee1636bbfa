package maintain_test

import (
	"encoding/binary"
	"encoding/json"
	"flag"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/maintain"
	"github.com/siltdb/silt/shared/objstore"
	"github.com/siltdb/silt/shared/objstore/identity"
	"github.com/siltdb/silt/shared/objstore/memstore"
	"github.com/siltdb/silt/shared/tenant"
)

var update = flag.Bool("update", false, "write the golden objects anew, for a new format version")

// opaque accepts any batch. What is in a part is for its engine's tests.
type opaque struct{ maintain.Engine }

func (opaque) CheckBatch(string, [][]byte) error { return nil }

func decoder() *maintain.Maintainer {
	return maintain.New(maintain.Config{Engines: map[layout.Signal]maintain.Engine{layout.Logs: opaque{}}}, nil)
}

// specimens writes an object of each of the protocol's formats, and returns their keys by
// kind of frame.
func specimens(t *testing.T) (objstore.Store, map[string]string) {
	ctx, h := t.Context(), host.NewSeeded(1, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	store, now := memstore.New(h), h.Now().UnixMilli()
	c := catalog.New(store, h, nil)
	tenants := tenant.NewRegistry(store, c, h)
	record, err := tenants.Create(ctx, "acme")
	require.NoError(t, err)
	unit := record.Unit(layout.Logs)
	_, err = tenants.ChangeRetention(ctx, record, layout.Logs, h.Now(), func(tenant.Retention) tenant.Retention {
		return tenant.Retention{Millis: layout.Day, Floor: now - layout.Day}
	})
	require.NoError(t, err)
	name, err := inbox.NewWriter(store, h, func() {}).WriteKeyed(ctx, unit, inbox.Keyed{
		Key: "key", Digest: []byte("digest"), Terms: inbox.Terms{Arrival: now, Oldest: now - layout.Day},
		Encode: func(inbox.Terms) (inbox.Part, error) {
			return inbox.Part{Data: []byte("a request"), Events: layout.Span{Min: now - 5, Max: now}}, nil
		},
	})
	require.NoError(t, err)
	segment := func(part int) catalog.Segment {
		return catalog.Origin{Job: catalog.ObjectName(1, 7), Level: 1, Part: part}.Name(catalog.Segment{
			Size: 900, Format: 1, Footer: 90, Events: name.Events, FirstKey: "a", LastKey: "z", Rows: 9, Streams: 3, Arrived: now, Stamp: 1,
		})
	}
	_, err = c.Commit(ctx, unit, 1, func(tx *catalog.Txn) error {
		// The first is too large to stay in HEAD.
		large := segment(0)
		large.Detail = string(slices.Repeat([]byte("."), 13<<10))
		tx.AddSegments([]catalog.Segment{large, segment(1), segment(2)})
		require.NoError(t, tx.RemoveSegments(ctx, []catalog.Segment{segment(2)}))
		return tx.AddReceipt(ctx, []inbox.Entry{{Name: name}})
	})
	require.NoError(t, err)
	self := lease.Join(store, h, "server", true, maintain.JobFold)
	roster, err := self.Beat(ctx, time.Minute)
	require.NoError(t, err)
	_, err = self.Acquire(ctx, roster, unit.Lease(maintain.JobScrub), time.Minute, &maintain.Note{
		Succeeded: h.Now(), Scrub: maintain.Rotation{Began: h.Now(), Running: true, Cursor: "data/", Findings: []maintain.Finding{{Key: "k", Kind: maintain.Damaged}}},
	})
	require.NoError(t, err)
	require.NoError(t, identity.Qualified(ctx, store, h))
	require.NoError(t, identity.Backup{Of: 1, Run: 2, Taken: h.Now()}.Write(ctx, store, h))

	keys := map[string]string{}
	all, _, err := store.List(ctx, "", "")
	require.NoError(t, err)
	for _, e := range all {
		if root, other, _, _ := layout.Split(e.Key); root != layout.CatalogRoot || other == unit {
			data, _ := store.Peek(e.Key)
			keys[string(data[:2])] = e.Key
		}
	}
	return store, keys
}

// The golden objects are what earlier builds wrote. This build reads them as they were
// meant, and writes what reads the same.
func TestGoldenObjects(t *testing.T) {
	store, keys := specimens(t)
	require.ElementsMatch(t, []string{"CH", "CP", "IB", "IK", "LL", "LM", "SB", "SR", "TR"}, slices.Collect(maps.Keys(keys)))
	for kind, key := range keys {
		meaning := func(data []byte) []byte {
			o, err := decoder().Decode(key, data)
			require.NoError(t, err)
			text, err := json.Marshal(o.Contents)
			require.NoError(t, err)
			return append(text, '\n')
		}
		fresh, err := store.Get(t.Context(), key)
		require.NoError(t, err)
		file := filepath.Join("testdata", kind)
		if *update {
			require.NoError(t, os.WriteFile(file+".bin", fresh.Data, 0o600))
			require.NoError(t, os.WriteFile(file+".json", meaning(fresh.Data), 0o600))
		}
		golden, err := os.ReadFile(file + ".bin")
		require.NoError(t, err)
		want, err := os.ReadFile(file + ".json")
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(meaning(golden)), kind)
		require.JSONEq(t, string(want), string(meaning(fresh.Data)), kind)
		require.Equal(t, golden[:8], fresh.Data[:8], "the header of %s", kind)
	}
}

func FuzzDecode(f *testing.F) {
	for kind, key := range map[string]string{
		"CH": "catalog/t/logs/HEAD", "CP": "catalog/t/logs/" + catalog.ObjectName(1, 1), "IK": "keys/t/logs/k", "IB": "inbox/t/logs/" + inbox.Name{}.String(),
		"LL": "leases/fold/t/logs", "LM": "leases/members/m", "SB": "config/backup", "SR": "config/store", "TR": "config/tenants/t",
	} {
		data, err := os.ReadFile(filepath.Join("testdata", kind+".bin"))
		if !*update {
			require.NoError(f, err)
			f.Add(key, data[:len(data)-4])
		}
	}
	m := decoder()
	f.Fuzz(func(t *testing.T, key string, data []byte) {
		if strings.Contains(key, layout.DataRoot) || len(data) >= 8 && binary.LittleEndian.Uint32(data[4:]) > 1<<20 {
			return
		}
		// With a true checksum, or nothing would get past it.
		_, err := m.Decode(key, binary.LittleEndian.AppendUint32(slices.Clip(data), crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))))
		if err != nil {
			require.Contains(t, []fault.Kind{fault.Corrupt, fault.Newer, fault.Invalid}, fault.KindOf(err))
		}
	})
}
