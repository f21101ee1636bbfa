package otlp

import (
	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/events/attr"
	"github.com/siltdb/silt/shared/events/table"
)

// log sets the fields of a LogRecord.
func (r *records) log(encoded []byte) {
	var (
		time, observed, dropped uint64
		body                    []byte
	)
	m := wire.Message{Rest: encoded}
	for m.Next() {
		switch m.Field {
		case 1:
			time = m.Fixed64()
		case 2:
			r.Ints[table.SeverityNum] = int64(int32(m.Varint()))
		case 3:
			r.Texts[table.SeverityText] = orNull(m.Bytes())
		case 5:
			body = m.Bytes()
		case 6:
			r.add(&r.attrs, m.Bytes())
		case 7:
			dropped = m.Varint()
		case 8:
			r.Ints[table.Flags] = int64(m.Fixed32())
		case 9:
			r.setID(table.TraceID, m.Bytes())
		case 10:
			r.setID(table.SpanID, m.Bytes())
		case 11:
			observed = m.Fixed64()
		case 12:
			r.Texts[table.EventName] = orNull(m.Bytes())
		}
	}
	r.end(&m)
	r.Ints[table.EventTime], r.Ints[table.Observed] = r.time(time, observed), r.time(observed, 0)
	r.extra = appendCount(r.extra, "dropped_attrs", dropped)

	kind, text := attr.String, []byte(nil)
	if m = r.choice(body); m.Field == stringValue {
		text = m.Bytes()
		r.end(&m)
	} else {
		r.buffers[table.Body] = r.appendValue(r.buffers[table.Body][:0], body, 0)
		kind, text = attr.KindOf(r.buffers[table.Body]), attr.Text(r.buffers[table.Body])
	}
	r.buffers[table.BodyType] = append(r.buffers[table.BodyType][:0], kind.String()...)
	r.Texts[table.Body], r.Texts[table.BodyType] = text, r.buffers[table.BodyType]
}
