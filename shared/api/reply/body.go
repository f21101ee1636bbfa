package reply

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/siltdb/silt/shared/budget"
)

const (
	// worthCompressing is the size from which gzip saves more time than it takes.
	worthCompressing = 32 << 10
	// worthStreaming is the size from which a reply is sent as it is made.
	worthStreaming = 8 << 20
)

// Compressors sends successful replies, with gzip where the caller takes it. The zero
// value is ready, and safe for concurrent use.
type Compressors struct{ spare sync.Pool }

// Send sends a whole reply. It ignores errors: if the caller has gone there is nobody
// to tell.
func (c *Compressors) Send(w http.ResponseWriter, r *http.Request, contentType string, pieces ...[]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if size < worthCompressing || !acceptsGzip(r) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	out, finish := c.begin(w, r, contentType, size)
	for _, piece := range pieces {
		_, _ = out.Write(piece)
	}
	finish()
}

// begin sets the headers of a reply of at least that size.
func (c *Compressors) begin(w http.ResponseWriter, r *http.Request, contentType string, size int) (_ io.Writer, finish func()) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if size < worthCompressing || !acceptsGzip(r) {
		return w, func() {}
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.Header().Add("Vary", "Accept-Encoding")
	z, ok := c.spare.Get().(*gzip.Writer)
	if !ok {
		z, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	}
	z.Reset(w)
	return z, func() {
		_ = z.Close()
		c.spare.Put(z)
	}
}

func acceptsGzip(r *http.Request) bool {
	return slices.ContainsFunc(strings.Split(r.Header.Get("Accept-Encoding"), ","), func(offer string) bool {
		name, weight, weighted := strings.Cut(strings.ReplaceAll(offer, " ", ""), ";q=")
		return name == "gzip" && (!weighted || strings.Trim(weight, "0.") != "")
	})
}

// ErrCut marks an error that came after a part of the reply was sent.
var ErrCut = errors.New("the reply had begun")

// Stream is a reply of any size. It is held back while it is small, so that most
// failures are an error with a status. After that it is sent as it is written, if the
// connection can, and else charged to the account.
type Stream struct {
	Compressors *Compressors
	W           http.ResponseWriter
	R           *http.Request
	ContentType string
	Account     *budget.Account
	// Held keeps it back whatever its size.
	Held bool

	pieces [][]byte
	size   int
	out    io.Writer
	finish func()
}

// Write implements io.Writer.
func (s *Stream) Write(p []byte) (int, error) {
	_, canStream := s.W.(http.Flusher)
	large := int64(s.size+len(p)) > min(worthStreaming, s.Account.Limits().Memory/8)
	if s.out == nil && large && canStream && !s.Held {
		s.out, s.finish = s.Compressors.begin(s.W, s.R, s.ContentType, worthStreaming)
		for _, piece := range s.pieces {
			if _, err := s.out.Write(piece); err != nil {
				return 0, err
			}
		}
		s.forget()
	}
	if s.out != nil {
		return s.out.Write(p)
	}
	if err := s.Account.Hold(len(p)); err != nil {
		return 0, err
	}
	s.pieces, s.size = append(s.pieces, slices.Clone(p)), s.size+len(p)
	return len(p), nil
}

func (s *Stream) forget() {
	s.Account.Release(s.size)
	s.pieces, s.size = nil, 0
}

// Reset forgets all that was written, and reports whether none of it had been sent.
func (s *Stream) Reset() bool {
	s.forget()
	return s.out == nil
}

// End sends the rest if err is nil, and else returns what the handler must.
func (s *Stream) End(err error) error {
	switch {
	case err != nil && s.out != nil:
		return fmt.Errorf("%w: %w", ErrCut, err)
	case err != nil:
		return err
	case s.out != nil:
		s.finish()
	default:
		s.Compressors.Send(s.W, s.R, s.ContentType, s.pieces...)
	}
	return nil
}
