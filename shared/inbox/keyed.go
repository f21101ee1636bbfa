package inbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Terms is all that a batch depends on besides the request's body.
type Terms struct {
	Arrival int64
	// Oldest is the earliest event time that is accepted.
	Oldest int64
}

// Keyed is a write with an idempotency key.
type Keyed struct {
	Key string
	// Digest identifies the body.
	Digest []byte
	Terms  Terms
	// Encode must give equal parts for equal terms. A part with no data is a
	// request with nothing to store.
	Encode func(Terms) (Part, error)
}

// MarkerLife is how long a key is remembered, at least.
const MarkerLife = 24 * time.Hour

// marker binds a key to one body and one name.
type marker struct {
	Digest []byte `json:"digest"`
	Name   string `json:"name"`
	Oldest int64  `json:"oldest"`
}

func markerFormat() frame.Format { return frame.Format{Kind: [2]byte{'I', 'K'}, Version: 1} }

// WriteKeyed stores a request once, however often it is sent. Every attempt
// writes the same batch under the name in the key's marker, and receipts hide a
// name that arrives again after its fold. It returns the zero Name if there was
// nothing to store.
func (w *Writer) WriteKeyed(ctx context.Context, unit layout.Unit, k Keyed) (Name, error) {
	part, err := k.Encode(k.Terms)
	if err != nil || len(part.Data) == 0 {
		return Name{}, err
	}
	mine := marker{k.Digest, Name{ID{k.Terms.Arrival, w.host.Uint64()}, part.Events}.String(), k.Terms.Oldest}
	hash := sha256.Sum256([]byte(k.Key))
	key := unit.Marker(hex.EncodeToString(hash[:]))
	m, err := w.claim(ctx, key, mine)
	if err != nil {
		return Name{}, err
	}
	if !bytes.Equal(m.Digest, k.Digest) {
		return Name{}, fault.Refused.Errorf("Idempotency-Key %q was used for a different request; give each request its own key", k.Key)
	}
	name, err := ParseName(m.Name)
	if err != nil {
		return Name{}, frame.Damaged(key, err)
	}
	if m.Name != mine.Name {
		if part, err = k.Encode(Terms{name.Arrival, m.Oldest}); err != nil {
			return Name{}, err
		}
	}
	b := w.getBuffers()
	b.payload = frame.AppendBytes(b.payload, part.Data)
	return name, w.put(ctx, unit, name, b)
}

// claim creates the marker, or returns the one that is there.
func (w *Writer) claim(ctx context.Context, key string, mine marker) (marker, error) {
	data, err := markerFormat().Marshal(mine)
	if err != nil {
		return marker{}, err
	}
	if err := w.store.Create(ctx, key, data); !errors.Is(err, objstore.ErrPrecondition) {
		return mine, err
	}
	object, err := w.store.Get(ctx, key)
	if errors.Is(err, objstore.ErrNotFound) {
		return marker{}, fault.Unavailable.Errorf("the key's marker has just expired; retry")
	} else if err != nil {
		return marker{}, err
	}
	return decodeMarker(key, object.Data)
}

func decodeMarker(key string, data []byte) (m marker, err error) {
	err = markerFormat().Unmarshal(key, data, &m)
	return m, err
}

// DecodeMarker checks a stored marker, and returns its contents for display.
func DecodeMarker(key string, data []byte) (any, error) { return decodeMarker(key, data) }
