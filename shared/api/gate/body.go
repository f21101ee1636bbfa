package gate

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
)

const (
	// MaxBody bounds a body, both as sent and once inflated.
	MaxBody = 32 << 20
	// A request is charged requestBytes, what it sent, and perByte for each inflated
	// byte, which stands for all that decoding it takes.
	requestBytes = 256 << 10
	perByte      = 4
	// LargestCharge is what the largest request is charged.
	LargestCharge = requestBytes + (1+perByte)*(MaxBody+1)

	maxPooled = 4 << 20
)

// Bodies reads the bodies of writes within a pool of memory. It is safe for
// concurrent use.
type Bodies struct {
	pool  *budget.Pool
	spare sync.Pool
}

// NewBodies returns a reader whose requests share size bytes, or as many as the
// largest one needs.
func NewBodies(size int64) *Bodies {
	return &Bodies{pool: budget.NewPool(max(size, LargestCharge)), spare: sync.Pool{New: func() any { return new(body) }}}
}

type body struct {
	pool           *budget.Pool
	held           int64
	sent, inflated []byte
	gzip           gzip.Reader
	zstd           *zstd.Decoder
}

// SnappyOrPlain is the encoding of a remote write that names none. Prometheus
// takes such a body for snappy, and Fluent Bit sends it plain.
const SnappyOrPlain = "snappy or plain"

// Read admits a request, and calls use with its inflated body, which is valid
// until use returns. unnamed is the encoding if the request names none.
func (bs *Bodies) Read(r *http.Request, unnamed string, use func(body []byte) error) error {
	b := bs.spare.Get().(*body)
	b.pool, b.held = bs.pool, 0
	defer func() {
		if bs.pool.Give(b.held); cap(b.sent)+cap(b.inflated) <= maxPooled {
			bs.spare.Put(b)
		}
	}()
	encoding := strings.ToLower(strings.TrimSpace(r.Header.Get("Content-Encoding")))
	switch encoding {
	case "":
		encoding = unnamed
	case "identity", "snappy", "gzip", "zstd":
	default:
		return fault.Unsupported.Errorf("Content-Encoding %q is not supported; use snappy, gzip, zstd or none", encoding)
	}
	if r.ContentLength > MaxBody {
		return tooLarge("has")
	}
	if err := b.take(requestBytes); err != nil {
		return err
	}
	var err error
	if b.sent, err = b.readAll(b.sent, r.Body, int(r.ContentLength), 1); errors.Is(err, os.ErrDeadlineExceeded) {
		return fault.Unavailable.Errorf("the body did not arrive in time; retry")
	} else if err != nil {
		return orInvalid(err, "the body is cut short")
	} else if len(b.sent) > MaxBody {
		return tooLarge("has")
	}
	data, err := b.inflate(encoding)
	if err != nil {
		return orInvalid(err, "the body is not valid "+encoding)
	} else if len(data) > MaxBody {
		return tooLarge("inflates to")
	}
	return use(data)
}

func tooLarge(verb string) error {
	return fault.TooLarge.Errorf("the body %s more than %d MiB; send smaller batches", verb, MaxBody>>20)
}

func orInvalid(err error, problem string) error {
	if fault.KindOf(err) != "" {
		return err
	}
	return fault.Invalid.Errorf("%s: %w", problem, err)
}

func (b *body) take(n int) error {
	err := b.pool.Take(int64(n))
	if err == nil {
		b.held += int64(n)
	}
	return err
}

// readAll reads into dst until the end, or until one byte past MaxBody. It charges
// for each stretch before it reads it.
func (b *body) readAll(dst []byte, r io.Reader, expected, charge int) ([]byte, error) {
	dst = dst[:0]
	for size := max(expected+1, 16<<10); len(dst) <= MaxBody; size *= 2 {
		size = min(size, MaxBody+1)
		if err := b.take((size - len(dst)) * charge); err != nil {
			return dst, err
		}
		if cap(dst) < size {
			dst = append(make([]byte, 0, size), dst...)
		}
		for len(dst) < size {
			n, err := r.Read(dst[len(dst):size])
			if dst = dst[:len(dst)+n]; err == io.EOF {
				return dst, nil
			} else if err != nil {
				return dst, err
			}
		}
	}
	return dst, nil
}

func (b *body) inflate(encoding string) (_ []byte, err error) {
	var stream io.Reader
	switch encoding {
	case "snappy":
		return b.unsnap()
	case SnappyOrPlain:
		// A plain request's first byte is a tag, which as a snappy length is tiny.
		if data, err := b.unsnap(); err == nil || fault.KindOf(err) != "" {
			return data, err
		}
		fallthrough
	case "identity":
		return b.sent, b.take(len(b.sent) * perByte)
	case "gzip":
		stream, err = &b.gzip, b.gzip.Reset(bytes.NewReader(b.sent))
	case "zstd":
		if b.zstd == nil {
			if b.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxBody)); err != nil {
				return nil, err
			}
		}
		stream, err = b.zstd, b.zstd.Reset(bytes.NewReader(b.sent))
	}
	if err == nil {
		b.inflated, err = b.readAll(b.inflated, stream, 8*len(b.sent), perByte)
	}
	return b.inflated, err
}

func (b *body) unsnap() ([]byte, error) {
	size, err := s2.DecodedLen(b.sent)
	if err != nil {
		return nil, err
	}
	if size > MaxBody {
		return nil, tooLarge("inflates to")
	}
	if err := b.take(size * perByte); err != nil {
		return nil, err
	}
	if cap(b.inflated) < size {
		b.inflated = make([]byte, size+size/8)
	}
	return s2.Decode(b.inflated[:cap(b.inflated)], b.sent)
}
