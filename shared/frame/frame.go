// Package frame is the envelope around every stored object, and around each
// part of one that is read alone. It gives the part a kind, a format version, a
// checksum and compression. docs/formats/protocol.md has the layout.
package frame

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/siltdb/silt/shared/fault"
)

// Codec is how a payload is compressed.
type Codec byte

// The codecs, from the fastest to the smallest.
const (
	Plain Codec = iota
	S2
	Zstd
)

// Format is one kind of frame, at the version that this build reads and writes.
type Format struct {
	Kind    [2]byte
	Version byte
	Codec   Codec
	// Hasty makes Zstd favor speed over size, for what will soon be rewritten.
	Hasty bool
}

// MaxPayload bounds what a frame can make a reader allocate.
const MaxPayload = 1 << 30

const (
	headerSize   = 8
	checksumSize = 4
	// zstdSlack is spare capacity that lets the decoder copy whole words.
	zstdSlack = 16
)

var (
	castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
	// The zstd constructors fail only on invalid options.
	careful = sync.OnceValue(func() *zstd.Encoder { return newEncoder(zstd.SpeedDefault) })
	hasty   = sync.OnceValue(func() *zstd.Encoder { return newEncoder(zstd.SpeedFastest) })
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

func newEncoder(level zstd.EncoderLevel) *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20),
		zstd.WithAllLitEntropyCompression(true), zstd.WithLowerEncoderMem(true))
	return e
}

func (f Format) encoder() *zstd.Encoder {
	if f.Hasty {
		return hasty()
	}
	return careful()
}

// Append appends one frame whose payload is the sections joined. Zstd
// compresses each section by its own statistics. The caller must cut its data to
// MaxPayload: Append panics rather than make a frame that Open would refuse.
func (f Format) Append(dst []byte, sections ...[]byte) []byte {
	start, size := len(dst), 0
	for _, s := range sections {
		size += len(s)
	}
	if size > MaxPayload {
		panic(f.tooLarge(size))
	}
	dst = append(dst, f.Kind[0], f.Kind[1], f.Version, byte(f.Codec))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(size))
	if f.Codec == S2 && len(sections) != 1 {
		sections = [][]byte{slices.Concat(sections...)}
	}
	for _, s := range sections {
		switch f.Codec {
		case Plain:
			dst = append(dst, s...)
		case S2:
			dst = slices.Grow(dst, s2.MaxEncodedLen(size)+checksumSize)
			dst = dst[:len(dst)+len(s2.Encode(dst[len(dst):cap(dst)], s))]
		case Zstd:
			if len(s) > 0 {
				dst = f.encoder().EncodeAll(s, dst)
			}
		}
	}
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli()))
}

func (f Format) tooLarge(size int) error {
	return fault.TooLarge.Errorf("a frame of kind %q would hold %d bytes and the limit is %d", f.Kind[:], size, MaxPayload)
}

// PayloadSize returns how many bytes Open will inflate a frame to, so that they
// can be charged first. It is 0 for a frame that Open refuses before it allocates:
// a damaged header must be reported as damage, and not as a lack of memory.
func PayloadSize(data []byte) int {
	if !intact(data) || claimed(data) > MaxPayload {
		return 0
	}
	return claimed(data)
}

func intact(data []byte) bool {
	end := len(data) - checksumSize
	return end >= headerSize && crc32.Checksum(data[:end], castagnoli()) == binary.LittleEndian.Uint32(data[end:])
}

func claimed(data []byte) int { return int(min(binary.LittleEndian.Uint32(data[4:]), math.MaxInt32)) }

// Open checks a frame and returns its payload, which may alias data. Errors
// name object.
func (f Format) Open(object string, data []byte) ([]byte, error) {
	if !intact(data) {
		return nil, Damaged(object, errors.New("checksum mismatch"))
	}
	if [2]byte(data) != f.Kind {
		return nil, fault.Corrupt.Errorf("object %s holds a frame of kind %q where %q belongs", object, data[:2], f.Kind[:])
	}
	codec := Codec(data[3])
	if data[2] != f.Version || codec > Zstd {
		return nil, fault.Newer.Errorf("object %s has format version %d and this build reads version %d; upgrade silt",
			object, data[2], f.Version)
	}
	size := claimed(data)
	payload, err := inflate(codec, data[headerSize:len(data)-checksumSize], size)
	if err == nil && len(payload) != size {
		err = errLength
	}
	if err != nil {
		return nil, Damaged(object, err)
	}
	return payload, nil
}

var errLength = errors.New("wrong payload length")

func inflate(codec Codec, stored []byte, size int) ([]byte, error) {
	switch {
	case size > MaxPayload:
		return nil, errLength
	case codec == S2:
		if n, err := s2.DecodedLen(stored); err != nil || n != size {
			return nil, errLength
		}
		return s2.Decode(nil, stored)
	case codec == Zstd:
		return decoder().DecodeAll(stored, make([]byte, 0, size+zstdSlack))
	default:
		return stored, nil
	}
}

// Damaged returns the error for an object whose contents cannot be decoded.
func Damaged(object string, cause error) error {
	return fault.Corrupt.Errorf("object %s is damaged: %w", object, cause)
}
