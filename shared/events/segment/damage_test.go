package segment_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/segment"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/objstore/memstore"
)

// holding returns a shelf that has those bytes for the entry.
func holding(t testing.TB, entry catalog.Segment, object []byte) *shelf {
	s := &shelf{Source: segment.Source{Schema: schema, Store: memstore.New(host.Real{}), Host: host.Real{}}, entries: []catalog.Segment{entry}}
	require.NoError(t, s.Store.Create(t.Context(), unit.Data(entry.Name), object))
	return s
}

func TestCheckGivesTheEntryAndTheInputs(t *testing.T) {
	s := write(t, oneSegment, differing()...)
	entry, inputs, err := segment.Check(schema, "key", s.objects[0])
	require.NoError(t, err)
	entry.Name = s.entries[0].Name
	require.Equal(t, s.entries[0], entry)
	require.Equal(t, []string{"a", "b"}, inputs)
}

func TestDamageAnywhereIsFound(t *testing.T) {
	groups := differing()[:1]
	s := write(t, oneSegment, groups...)
	object, key := s.objects[0], unit.Data(s.entries[0].Name)
	for at := range object {
		flipped := slices.Clone(object)
		flipped[at] ^= 1 << (at % 8)
		for _, damaged := range [][]byte{flipped, object[:at]} {
			_, _, err := segment.Check(schema, key, damaged)
			require.Equal(t, fault.Corrupt, fault.KindOf(err), "byte %d: %v", at, err)
			require.ErrorContains(t, err, key)
		}
		if got, err := holding(t, s.entries[0], flipped).read(t); err != nil {
			require.Equal(t, fault.Corrupt, fault.KindOf(err), "byte %d: %v", at, err)
			require.ErrorContains(t, err, key)
		} else {
			requireRows(t, groups, got)
		}
	}
}

// directoryOf returns the stored directory of a segment.
func directoryOf(t testing.TB, s *shelf) []byte {
	var length int
	_, err := fmt.Sscan(strings.Split(s.entries[0].Detail, ",")[0], &length)
	require.NoError(t, err)
	return s.objects[0][s.entries[0].Size-s.entries[0].Footer:][:length]
}

// withDirectory returns a shelf whose segment has another directory, with a valid checksum.
func withDirectory(t testing.TB, s *shelf, version byte, payload []byte) *shelf {
	entry := s.entries[0]
	directory := frame.Format{Kind: [2]byte{'E', 'D'}, Version: version, Codec: frame.Zstd}.Append(nil, payload)
	object := slices.Concat(s.objects[0][:entry.Size-entry.Footer], directory)
	_, rest, _ := strings.Cut(entry.Detail, ",")
	entry.Size, entry.Footer, entry.Detail = int64(len(object)), int64(len(directory)), fmt.Sprint(len(directory), ",", rest)
	return holding(t, entry, object)
}

func TestNewerVersionIsRefused(t *testing.T) {
	s := write(t, oneSegment, differing()...)
	_, err := withDirectory(t, s, segment.Version+1, nil).read(t)
	require.Equal(t, fault.Newer, fault.KindOf(err))
	s.entries[0].Format++
	_, err = s.read(t)
	require.Equal(t, fault.Newer, fault.KindOf(err))
}

func FuzzCheck(f *testing.F) {
	s := write(f, oneSegment, differing()[0])
	f.Add(s.objects[0])
	f.Fuzz(func(t *testing.T, object []byte) {
		if _, _, err := segment.Check(schema, "the/key", object); !slices.Equal(object, s.objects[0]) {
			require.ErrorContains(t, err, "the/key")
		}
	})
}

func FuzzDirectory(f *testing.F) {
	s := write(f, oneSegment, differing()[0])
	payload, err := frame.Format{Kind: [2]byte{'E', 'D'}, Version: segment.Version, Codec: frame.Zstd}.Open("key", directoryOf(f, s))
	require.NoError(f, err)
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		if _, err := withDirectory(t, s, segment.Version, payload).read(t); err != nil {
			require.ErrorContains(t, err, unit.Data(s.entries[0].Name))
		}
	})
}
