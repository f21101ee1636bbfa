package frame_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
)

func format(codec frame.Codec) frame.Format {
	return frame.Format{Kind: [2]byte{'T', 'T'}, Version: 1, Codec: codec}
}

func TestAnyDamageIsFoundAndNamed(t *testing.T) {
	sections := [][]byte{bytes.Repeat([]byte("abc"), 50), nil, []byte("tail")}
	for _, codec := range []frame.Codec{frame.Plain, frame.S2, frame.Zstd} {
		f := format(codec)
		data := f.Append([]byte("before"), sections...)[len("before"):]
		payload, err := f.Open("key", data)
		require.NoError(t, err)
		require.Equal(t, slices.Concat(sections...), payload)
		require.Equal(t, len(payload), frame.PayloadSize(data))
		for bit := range 8 * len(data) {
			flipped := slices.Clone(data)
			flipped[bit/8] ^= 1 << (bit % 8)
			for _, damaged := range [][]byte{flipped, data[:bit/8]} {
				_, err := f.Open("some/key", damaged)
				require.ErrorIs(t, err, fault.Corrupt)
				require.ErrorContains(t, err, "some/key")
				require.Zero(t, frame.PayloadSize(damaged))
			}
		}
	}
}

func TestWhatANewerBuildWroteIsRefused(t *testing.T) {
	f, newer := format(frame.Zstd), format(frame.Zstd)
	newer.Version++
	_, err := f.Open("key", newer.Append(nil, []byte("x")))
	require.ErrorIs(t, err, fault.Newer)

	data, err := f.Marshal(map[string]int{"known": 1, "added": 2})
	require.NoError(t, err)
	require.ErrorIs(t, f.Unmarshal("key", data, new(struct{ Known int })), fault.Newer)
}

func TestNoFrameIsMadeThatCouldNotBeOpened(t *testing.T) {
	sections := slices.Repeat([][]byte{make([]byte, 1<<20)}, frame.MaxPayload>>20+1)
	require.Panics(t, func() { format(frame.Zstd).Append(nil, sections...) })
}

func FuzzOpen(f *testing.F) {
	for _, codec := range []frame.Codec{frame.Plain, frame.S2, frame.Zstd} {
		data := format(codec).Append(nil, []byte("hello, hello, hello"))
		f.Add(data[:len(data)-4])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= 8 {
			data[7] = 0 // Spares the fuzzer allocations of up to a gigabyte.
		}
		data = binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
		if payload, err := format(frame.Plain).Open("key", data); err == nil {
			require.Len(t, payload, int(binary.LittleEndian.Uint32(data[4:])))
		} else {
			require.NotEmpty(t, fault.KindOf(err))
		}
	})
}
