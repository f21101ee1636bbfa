package frame

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/siltdb/silt/shared/fault"
)

// Marshal returns a frame that holds v as JSON.
func (f Format) Marshal(v any) ([]byte, error) {
	payload, err := json.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	if len(payload) > MaxPayload {
		return nil, f.tooLarge(len(payload))
	}
	return f.Append(nil, payload), nil
}

// Unmarshal reads a frame of JSON into v. A field that v lacks is an error of
// kind fault.Newer: a reader that ignored the field could miss a rule, and a
// writer would drop it.
func (f Format) Unmarshal(object string, data []byte, v any) error {
	payload, err := f.Open(object, data)
	if err != nil {
		return err
	}
	d := json.NewDecoder(bytes.NewReader(payload))
	d.DisallowUnknownFields()
	switch err := d.Decode(v); {
	case err == nil:
		return nil
	case strings.HasPrefix(err.Error(), "json: unknown field"): // encoding/json has no type for it.
		return fault.Newer.Errorf("object %s was written by a newer build (%w); upgrade silt", object, err)
	default:
		return Damaged(object, err)
	}
}
