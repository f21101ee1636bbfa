package otlp

import (
	"cmp"
	"strconv"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
)

// span sets the fields of a Span.
func (r *records) span(encoded []byte) {
	var start, end, droppedAttrs, droppedEvents, droppedLinks uint64
	events, links := r.buffers[table.Events][:0], r.buffers[table.Links][:0]
	events, links = append(events, '['), append(links, '[')
	r.Texts[table.Name] = []byte{}
	m := wire.Message{Rest: encoded}
	for m.Next() && r.within(events) && r.within(links) {
		switch m.Field {
		case 1:
			r.setID(table.TraceID, m.Bytes())
		case 2:
			r.setID(table.SpanID, m.Bytes())
		case 3:
			r.Texts[table.TraceState] = orNull(m.Bytes())
		case 4:
			r.setID(table.ParentSpanID, m.Bytes())
		case 5:
			r.Texts[table.Name] = m.Bytes()
		case 6:
			r.Ints[table.Kind] = int64(int32(m.Varint()))
		case 7:
			start = m.Fixed64()
		case 8:
			end = m.Fixed64()
		case 9:
			r.add(&r.attrs, m.Bytes())
		case 10:
			droppedAttrs = m.Varint()
		case 11:
			events = r.appendEvent(attr.Separate(events), m.Bytes())
		case 12:
			droppedEvents = m.Varint()
		case 13:
			links = r.appendLink(attr.Separate(links), m.Bytes())
		case 14:
			droppedLinks = m.Varint()
		case 15:
			r.status(m.Bytes())
		case 16:
			r.Ints[table.Flags] = int64(m.Fixed32())
		}
	}
	r.end(&m)
	r.Ints[table.EventTime] = r.time(start, end)
	r.Ints[table.Duration] = r.time(cmp.Or(end, start), 0) - r.Ints[table.EventTime]
	r.buffers[table.Events], r.buffers[table.Links] = append(events, ']'), append(links, ']')
	r.Texts[table.Events], r.Texts[table.Links] = r.buffers[table.Events], r.buffers[table.Links]
	r.extra = appendCount(appendCount(appendCount(r.extra, "dropped_attrs", droppedAttrs), "dropped_events", droppedEvents), "dropped_links", droppedLinks)
}

func (r *records) status(encoded []byte) {
	m := wire.Message{Rest: encoded}
	for m.Next() {
		switch m.Field {
		case 2:
			r.Texts[table.StatusMessage] = orNull(m.Bytes())
		case 3:
			r.Ints[table.StatusCode] = int64(int32(m.Varint()))
		}
	}
	r.end(&m)
}

func (r *records) appendEvent(dst, encoded []byte) []byte {
	var (
		time, dropped uint64
		name          []byte
	)
	m := wire.Message{Rest: encoded}
	for r.inner.Reset(); m.Next(); {
		switch m.Field {
		case 1:
			time = m.Fixed64()
		case 2:
			name = r.text(&m)
		case 3:
			r.add(&r.inner, m.Bytes())
		case 4:
			dropped = m.Varint()
		}
	}
	r.end(&m)
	dst = attr.AppendString(append(strconv.AppendUint(append(dst, `{"ts_ns":`...), time, 10), `,"name":`...), name)
	return r.closeInner(dst, dropped)
}

func (r *records) appendLink(dst, encoded []byte) []byte {
	var (
		dropped, flags          uint64
		trace, span, traceState []byte
	)
	m := wire.Message{Rest: encoded}
	for r.inner.Reset(); m.Next(); {
		switch m.Field {
		case 1:
			trace = appendID(nil, m.Bytes())
		case 2:
			span = appendID(nil, m.Bytes())
		case 3:
			traceState = r.text(&m)
		case 4:
			r.add(&r.inner, m.Bytes())
		case 5:
			dropped = m.Varint()
		case 6:
			flags = uint64(m.Fixed32())
		}
	}
	r.end(&m)
	dst = appendText(appendText(appendText(append(dst, '{'), "trace_id", trace), "span_id", span), "trace_state", traceState)
	return r.closeInner(appendCount(dst, "flags", flags), dropped)
}

// closeInner ends an event or a link.
func (r *records) closeInner(dst []byte, dropped uint64) []byte {
	return append(appendCount(r.inner.Append(attr.AppendKey(dst, "attrs")), "dropped_attrs", dropped), '}')
}
