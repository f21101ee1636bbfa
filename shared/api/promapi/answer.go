package promapi

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/query/prom"
)

const (
	// pieceValues is about how many values are encoded as one piece, on one core.
	pieceValues = 4096
)

// answer is a successful reply. It has one of value, series and data.
type answer struct {
	value  parser.Value
	series []labels.Labels
	// data goes through encoding/json.
	data any

	warnings, infos []string
	path            prom.Path
}

// buffers is scratch memory for replies.
type buffers struct{ pieces sync.Pool }

// body is an encoded reply, in pieces.
type body struct {
	api    *API
	pieces []*[]byte
}

// extend adds an empty piece.
func (b *body) extend() {
	piece, ok := b.api.buffers.pieces.Get().(*[]byte)
	if !ok {
		piece = new([]byte)
	}
	*piece, b.pieces = (*piece)[:0], append(b.pieces, piece)
}

func (b *body) last() *[]byte { return b.pieces[len(b.pieces)-1] }

func (b *body) text(s string) { *b.last() = append(*b.last(), s...) }

func (b *body) json(prefix string, v any) error {
	encoded, err := json.Marshal(v)
	*b.last() = append(append(*b.last(), prefix...), encoded...)
	return err
}

// list encodes n items as an array, on all cores if they have many values.
func (b *body) list(ctx context.Context, n int, values func(i int) int, encode func(e *encoder, dst []byte, i int) []byte) error {
	b.text("[")
	starts, first := []int{0}, len(b.pieces)-1
	for i, count := 0, 0; i < n; i++ {
		if count >= pieceValues {
			starts, count = append(starts, i), 0
			b.extend()
		}
		count += values(i)
	}
	starts = append(starts, n)
	encoders := make([]encoder, b.api.Workers)
	err := b.api.Host.Each(len(starts)-1, b.api.Workers, func(worker, p int) error {
		dst := *b.pieces[first+p]
		for i := starts[p]; i < starts[p+1]; i++ {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = encode(&encoders[worker], dst, i)
		}
		if *b.pieces[first+p] = dst; ctx.Err() != nil {
			return ctx.Err()
		}
		return budget.From(ctx).Hold(len(dst))
	})
	b.text("]")
	return err
}

func (b *body) data(ctx context.Context, out *answer) error {
	// A set of labels takes about as long as this many values.
	const labelValues = 4
	few := func(int) int { return labelValues }
	if out.series != nil {
		return b.list(ctx, len(out.series), few, func(_ *encoder, dst []byte, i int) []byte { return appendLabels(dst, out.series[i]) })
	}
	if out.value == nil {
		return b.json("", out.data)
	}
	b.text(`{"resultType":"` + string(out.value.Type()) + `","result":`)
	defer b.text("}")
	switch v := out.value.(type) {
	case promql.Matrix:
		values := func(i int) int { return labelValues + len(v[i].Floats) + 32*len(v[i].Histograms) }
		return b.list(ctx, len(v), values, func(e *encoder, dst []byte, i int) []byte { return e.appendSeries(dst, &v[i]) })
	case promql.Vector:
		return b.list(ctx, len(v), few, func(_ *encoder, dst []byte, i int) []byte { return appendSample(dst, &v[i]) })
	case promql.Scalar:
		*b.last() = appendPoint(*b.last(), v.T, v.V)
		return nil
	default:
		return b.json("", v)
	}
}

// send encodes the whole reply first, so that a failure is an error and never a
// reply cut short.
func (a *API) send(ctx context.Context, w http.ResponseWriter, r *request, out *answer) error {
	b := &body{api: a}
	defer func() {
		for _, piece := range b.pieces {
			a.buffers.pieces.Put(piece)
		}
	}()
	b.extend()
	b.text(`{"status":"success","data":`)
	err := b.data(ctx, out)
	if err == nil && len(out.warnings) > 0 {
		err = b.json(`,"warnings":`, out.warnings)
	}
	if err == nil && len(out.infos) > 0 {
		err = b.json(`,"infos":`, out.infos)
	}
	if err == nil && r.Form.Get("stats") != "" {
		err = b.json(`,"stats":`, struct {
			budget.Report
			Path prom.Path `json:"path,omitempty"`
		}{budget.From(ctx).Report(), out.path})
	}
	if err == nil {
		b.text("}")
		whole := make([][]byte, len(b.pieces))
		for i, piece := range b.pieces {
			whole[i] = *piece
		}
		a.compressors.Send(w, r.Request, "application/json", whole...)
	}
	return err
}
