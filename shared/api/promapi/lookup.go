package promapi

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/metrics"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/snapshot"
)

// metadataAge is how far back from the newest data metadata is looked for.
const metadataAge = 24 * time.Hour

// lookup runs find on a view of the request's span. find may run more than once.
func (a *API) lookup(ctx context.Context, r *request, find func(*metrics.View, layout.Span, *answer) error) (out *answer, err error) {
	span := r.span()
	if r.err != nil {
		return nil, r.err
	}
	err = a.Service.View(ctx, snapshot.Request[*batch.Batch]{Unit: r.unit, Span: span}, func(view *metrics.View) error {
		out = new(answer)
		return find(view, span, out)
	})
	return out, err
}

// selectors reads match[]. With none, it returns one that matches every series.
func (a *API) selectors(r *request) [][]*labels.Matcher {
	if len(r.Form["match[]"]) == 0 {
		return [][]*labels.Matcher{nil}
	}
	selectors, err := a.Service.Parser().ParseMetricSelectors(r.Form["match[]"])
	if err != nil {
		r.fail("match[]", "%w", err)
	}
	for _, matchers := range selectors {
		if !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return !m.Matches("") }) {
			r.fail("match[]", "it must contain at least one non-empty matcher")
		}
	}
	return selectors
}

func (a *API) series(ctx context.Context, r *request) (*answer, error) {
	r.require("match[]")
	selectors, limit := a.selectors(r), r.limit("limit")
	return a.lookup(ctx, r, func(view *metrics.View, span layout.Span, out *answer) error {
		found, err := view.Series(ctx, span, selectors)
		out.series = truncate(out, found, limit)
		return err
	})
}

func (a *API) labelNames(ctx context.Context, r *request) (*answer, error) {
	return a.distinct(ctx, r, func(name, _ string) string { return name })
}

func (a *API) labelValues(ctx context.Context, r *request) (*answer, error) {
	wanted := r.PathValue("name")
	if strings.HasPrefix(wanted, "U__") {
		wanted = model.UnescapeName(wanted, model.ValueEncodingEscaping)
	}
	return a.distinct(ctx, r, func(name, value string) string {
		if name != wanted {
			return ""
		}
		return value
	})
}

// distinct answers with what pick makes of the labels of the matching series.
func (a *API) distinct(ctx context.Context, r *request, pick func(name, value string) string) (*answer, error) {
	selectors, limit := a.selectors(r), r.limit("limit")
	return a.lookup(ctx, r, func(view *metrics.View, span layout.Span, out *answer) error {
		found := map[string]bool{}
		for _, matchers := range selectors {
			err := view.EachLabel(ctx, span, matchers, func(name, value string) {
				if picked := pick(name, value); picked != "" {
					found[picked] = true
				}
			})
			if err != nil {
				return err
			}
		}
		out.data = truncate(out, slices.Sorted(maps.Keys(found)), limit)
		return nil
	})
}

func (a *API) exemplars(ctx context.Context, r *request) (*answer, error) {
	type exemplar struct {
		Labels    labels.Labels   `json:"labels"`
		Value     string          `json:"value"`
		Timestamp json.RawMessage `json:"timestamp"`
	}
	type series struct {
		Labels    labels.Labels `json:"seriesLabels"`
		Exemplars []exemplar    `json:"exemplars"`
	}
	expr, err := a.Service.Parse(r.Form.Get("query"))
	if err != nil {
		r.fail("query", "%w", err)
	}
	return a.lookup(ctx, r, func(view *metrics.View, span layout.Span, out *answer) error {
		found, err := view.Exemplars(ctx, span, parser.ExtractSelectors(expr))
		list := make([]series, len(found))
		for i, s := range found {
			list[i].Labels = s.Labels
			for _, e := range s.Exemplars {
				list[i].Exemplars = append(list[i].Exemplars, exemplar{e.Labels, string(appendFloat(nil, e.V)), appendTime(nil, e.T)})
			}
		}
		out.data = list
		return err
	})
}

func (a *API) metadata(ctx context.Context, r *request) (*answer, error) {
	type description struct {
		Type string `json:"type"`
		Unit string `json:"unit"`
		Help string `json:"help"`
	}
	metric, limit, perMetric := r.Form.Get("metric"), r.limit("limit"), r.limit("limit_per_metric")
	if r.err != nil {
		return nil, r.err
	}
	families := map[string][]description{}
	req := snapshot.Request[*batch.Batch]{Unit: r.unit, Span: layout.Always(), Latest: metadataAge}
	return &answer{data: families}, a.Service.View(ctx, req, func(view *metrics.View) error {
		all, err := view.Metadata(ctx)
		for _, m := range all {
			known := families[m.Family]
			if (metric == "" || m.Family == metric) && len(known) < perMetric && (len(known) > 0 || len(families) < limit) {
				families[m.Family] = append(known, description{m.Type, m.Unit, m.Help})
			}
		}
		return err
	})
}
