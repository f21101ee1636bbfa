package column_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/metrics/column"
)

// roundTrip reads the values as floats and as integers, between other columns.
func roundTrip(t testing.TB, bits []uint64) (size int) {
	floats, ints := make([]float64, len(bits)), make([]int64, len(bits))
	for i, b := range bits {
		floats[i], ints[i] = math.Float64frombits(b), int64(b)
	}
	var (
		s column.Streams
		e column.Encoder
		d column.Decoder
	)
	e.Floats(&s, floats)
	size = s.Len()
	e.Ints(&s, ints)
	e.Ints(&s, []int64{1, 900, 5})
	d.Reset(s)
	gotFloats, gotInts, last := make([]float64, len(bits)), make([]int64, len(bits)), make([]int64, 3)
	d.Floats(gotFloats)
	d.Ints(gotInts)
	d.Ints(last)
	require.NoError(t, d.Err())
	require.Equal(t, ints, gotInts)
	require.Equal(t, []int64{1, 900, 5}, last)
	for i, v := range gotFloats {
		if math.Float64bits(v) != bits[i] {
			t.Fatalf("value %d of %d is %#x, want %#x", i, len(bits), math.Float64bits(v), bits[i])
		}
	}
	return size
}

var awkward = []uint64{
	0, 1, 1 << 63, 1<<63 - 1, 1<<64 - 1, 0x7ff0000000000002, 0x7ff8000000000001, 0x7ff0000000000000, 0xfff0000000000000,
	math.Float64bits(1 << 53), math.Float64bits(1<<53 + 2), math.Float64bits(math.MaxFloat64), math.Float64bits(1e-22), math.Float64bits(1e23),
}

// kinds gives, for each kind of series, its values and the most bytes a value may
// take before zstd.
var kinds = map[string]struct {
	value func(r *rand.Rand, i int) float64
	bytes float64
}{
	"constant":           {func(*rand.Rand, int) float64 { return 1.8446744073709552e19 }, 0.02},
	"steady counter":     {func(_ *rand.Rand, i int) float64 { return float64(1e9 + 15*i) }, 0.02},
	"rare events":        {func(_ *rand.Rand, i int) float64 { return float64(i / 300) }, 0.05},
	"hundredths":         {func(r *rand.Rand, i int) float64 { return float64(1500*i+r.IntN(8)) / 100 }, 1.4},
	"pages":              {func(r *rand.Rand, _ int) float64 { return float64(4096 * (1e6 + r.IntN(8))) }, 1.4},
	"product of a tenth": {func(r *rand.Rand, i int) float64 { return float64(90*i+r.IntN(8)) * 0.001 }, 2.2},
	"single precision":   {func(r *rand.Rand, _ int) float64 { return float64(1 + r.Float32()) }, 3.9},
	"noise":              {func(r *rand.Rand, _ int) float64 { return r.NormFloat64() }, 9},
	"any bits":           {func(r *rand.Rand, _ int) float64 { return math.Float64frombits(r.Uint64() >> r.IntN(64)) }, 9},
}

func series(name string, r *rand.Rand, n int) []uint64 {
	bits := make([]uint64, n)
	for i := range bits {
		bits[i] = math.Float64bits(kinds[name].value(r, i))
	}
	return bits
}

func TestEveryBitComesBack(t *testing.T) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			require.LessOrEqual(t, float64(roundTrip(t, series(name, r, 1000)))/1000, kind.bytes)
			for range 400 {
				bits := series(name, r, 1+r.IntN(1<<r.IntN(10)))
				for range r.IntN(4) {
					bits[r.IntN(len(bits))] = awkward[r.IntN(len(awkward))]
				}
				roundTrip(t, bits)
			}
		})
	}
	for _, a := range awkward {
		for _, b := range awkward {
			roundTrip(t, []uint64{a, b, a, a, b})
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(binary.LittleEndian.AppendUint64(make([]byte, 24), math.Float64bits(0.1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		bits := []uint64{0}
		for word := range slices.Chunk(data[:len(data)/8*8], 8) {
			bits = append(bits, binary.LittleEndian.Uint64(word))
		}
		roundTrip(t, bits[min(1, len(bits)-1):])
	})
}

func FuzzDecode(f *testing.F) {
	var s column.Streams
	new(column.Encoder).Floats(&s, []float64{0.1, 0.30000000000000004, 7, 7, 7, 7, math.NaN()})
	f.Add(s.Head, s.Tokens, s.Bits, uint8(7))
	f.Fuzz(func(t *testing.T, head, tokens, bits []byte, n uint8) {
		var d column.Decoder
		d.Reset(column.Streams{Head: head, Tokens: tokens, Bits: bits})
		d.Floats(make([]float64, n))
		require.True(t, len(head) > 0 || d.Err() != nil)
	})
}

func BenchmarkFloats(b *testing.B) {
	values := make([]float64, 512)
	for i, bits := range series("hundredths", rand.New(rand.NewPCG(1, 2)), len(values)) {
		values[i] = math.Float64frombits(bits)
	}
	var s column.Streams
	b.Run("encode", func(b *testing.B) {
		var e column.Encoder
		for b.Loop() {
			s.Reset()
			e.Floats(&s, values)
		}
	})
	b.Run("decode", func(b *testing.B) {
		var d column.Decoder
		for b.Loop() {
			d.Reset(s)
			d.Floats(values)
		}
	})
}
