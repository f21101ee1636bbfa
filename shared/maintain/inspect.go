package maintain

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/inbox"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/lease"
	"github.com/siltdb/silt/shared/objstore/identity"
	"github.com/siltdb/silt/shared/tenant"
)

// ErrForeign is a key that is no object of silt's.
var ErrForeign = fault.Invalid.Errorf("silt keeps nothing under that name")

// Object is a stored object, decoded and verified.
type Object struct {
	Key  string `json:"key"`
	Kind string `json:"kind"`
	Size int    `json:"size"`
	// Contents is a Segment or a Batch, or what the object's own package decodes.
	Contents any `json:"contents"`
}

// Segment is the contents of a data object.
type Segment struct {
	Entry catalog.Segment `json:"entry"`
	// Inputs names the batches or segments that it was made from.
	Inputs []string `json:"inputs"`
}

// Batch is the contents of an inbox object.
type Batch struct {
	Arrival time.Time   `json:"arrival"`
	Events  layout.Span `json:"events"`
	// Parts is the size of each request that shares it.
	Parts []int `json:"parts"`
}

// Inspect reads any object past the cache, and verifies all of it.
func (m *Maintainer) Inspect(ctx context.Context, key string) (Object, error) {
	stored, err := m.Store.Get(ctx, key)
	if err != nil {
		return Object{}, err
	}
	return m.Decode(key, stored.Data)
}

// known reports whether the outcome of reading an object shows that it is of no newer
// format, which alone lets maintenance delete it unasked. One that the store would not
// give may be of any.
func known(err error) bool { return err == nil || errors.Is(err, fault.Corrupt) }

// Decode verifies the object that is stored at key. An error is ErrForeign, or is of
// kind fault.Corrupt or fault.Newer and names key.
func (m *Maintainer) Decode(key string, data []byte) (o Object, err error) {
	o = Object{Key: key, Size: len(data)}
	key = strings.TrimPrefix(key, layout.AsideRoot)
	root, unit, name, _ := layout.Split(key)
	origin, named := catalog.ParseName(name)
	switch engine := m.Engines[unit.Signal]; {
	case strings.HasSuffix(key, "/"):
		err = ErrForeign
	case key == layout.StoreRecord || key == layout.BackupRecord:
		o.Kind = "store record"
		o.Contents, err = identity.Decode(key, data)
	case strings.HasPrefix(key, layout.TenantRoot) || strings.HasPrefix(key, layout.GraveRoot):
		o.Kind = "tenant"
		o.Contents, err = tenant.Decode(key, data)
	case strings.HasPrefix(key, layout.LeaseRoot):
		o.Kind = "lease"
		o.Contents, err = lease.Decode(key, data)
	case root == layout.MarkerRoot:
		o.Kind = "key marker"
		o.Contents, err = inbox.DecodeMarker(key, data)
	case root == layout.CatalogRoot && (name == catalog.HeadName || name == catalog.CopyName):
		o.Kind = "HEAD"
		o.Contents, err = catalog.DecodeHead(key, data)
	case root == layout.CatalogRoot && named:
		o.Kind = "page"
		o.Contents, err = catalog.DecodePage(key, data)
	case root == layout.DataRoot && named && engine != nil:
		var s Segment
		s.Entry, s.Inputs, err = engine.Check(key, data)
		s.Entry = origin.Name(s.Entry)
		o.Kind, o.Contents = "segment", s
	case root == layout.InboxRoot && engine != nil:
		o.Kind = "batch"
		o.Contents, err = decodeBatch(engine, name, inbox.Sealed{Key: key, Data: data})
	default:
		err = ErrForeign
	}
	return o, err
}

func decodeBatch(engine Engine, text string, sealed inbox.Sealed) (Batch, error) {
	name, err := inbox.ParseName(text)
	if errors.Is(err, fault.Invalid) {
		return Batch{}, ErrForeign
	} else if err != nil {
		return Batch{}, err
	}
	parts, err := sealed.Open()
	if err != nil {
		return Batch{}, err
	}
	b := Batch{Arrival: time.UnixMilli(name.Arrival).UTC(), Events: name.Events}
	for _, part := range parts {
		b.Parts = append(b.Parts, len(part))
	}
	return b, engine.CheckBatch(sealed.Key, parts)
}
