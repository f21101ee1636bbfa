package attr_test

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/siltdb/silt/shared/events/attr"
)

func TestValuesHaveAKindAndAText(t *testing.T) {
	nested := func(key string) []byte { return attr.CloseMap(append(attr.AppendKey([]byte("{"), key), '1'), 0) }
	for _, c := range []struct {
		value      []byte
		json, text string
		kind       attr.Kind
	}{
		{attr.AppendString(nil, ""), `""`, "", attr.String},
		{attr.AppendString(nil, "\"\\\n\x01é\xff"), `"\"\\\n\u0001é` + "\ufffd\"", "\"\\\n\x01é\ufffd", attr.String},
		{[]byte("-7"), "-7", "-7", attr.Int},
		{attr.AppendDouble(nil, 7), "7.0", "7.0", attr.Double},
		{attr.AppendDouble(nil, 1e21), "1e+21", "1e+21", attr.Double},
		{attr.AppendDouble(nil, math.NaN()), `{"$double":"NaN"}`, "NaN", attr.Double},
		{attr.AppendDouble(nil, math.Inf(-1)), `{"$double":"-Infinity"}`, "-Infinity", attr.Double},
		{[]byte("false"), "false", "false", attr.Bool},
		{attr.AppendBytes(nil, []byte{0xff}), `{"$bytes":"/w=="}`, "/w==", attr.Bytes},
		{[]byte("[1]"), "[1]", "[1]", attr.Array},
		{nested("a"), `{"a":1}`, `{"a":1}`, attr.Map},
		{nested("$bytes"), `{"$map":{"$bytes":1}}`, `{"$map":{"$bytes":1}}`, attr.Map},
		{nested("$map"), `{"$map":{"$map":1}}`, `{"$map":{"$map":1}}`, attr.Map},
		{[]byte(attr.Null), "null", "", attr.Empty},
	} {
		require.Equal(t, c.json, string(c.value))
		require.Equal(t, c.kind, attr.KindOf(c.value), c.json)
		require.Equal(t, c.text, string(attr.Text(c.value)))
		require.Equal(t, c.kind == attr.Empty, attr.Text(c.value) == nil, c.json)
		if c.kind <= attr.Bool {
			require.Equal(t, c.json, string(attr.AppendValue(nil, c.kind, []byte(c.text))))
		}
	}
}

func TestDoublesReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.Float64().Draw(t, "f")
		value := attr.AppendDouble(nil, f)
		got, err := strconv.ParseFloat(string(attr.Text(value)), 64)
		require.NoError(t, err)
		require.Equal(t, math.Float64bits(f), math.Float64bits(got))
		require.Equal(t, attr.Double, attr.KindOf(value))
	})
}

func TestObjectIsSortedJSONInWhichTheLastValueStands(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]byte("a\"\\,:{]\n\x00\xc3\xa9\xff")), 0, 3), func(b []byte) string { return string(b) })
	rapid.Check(t, func(t *rapid.T) {
		var o attr.Object
		want := map[string]string{}
		for _, key := range rapid.SliceOf(text).Draw(t, "keys") {
			value := text.Draw(t, "value")
			o.Values = attr.AppendString(o.Values, value)
			o.Add([]byte(key))
			require.Len(t, attr.AppendString(nil, value), attr.StringSize([]byte(value)))
			want[string([]rune(key))] = string([]rune(value))
		}
		object, got := o.Append(nil), map[string]string{}
		require.NoError(t, json.Unmarshal(object, &got))
		require.Equal(t, want, got)
		var keys []string
		for key, value := range attr.All(object) {
			keys = append(keys, string(key))
			require.Equal(t, want[string(key)], string(attr.Text(value)))
			require.Equal(t, value, attr.Find(object, string(key)))
		}
		require.Equal(t, slices.Sorted(maps.Keys(want)), keys)
	})
}

func TestOverlay(t *testing.T) {
	pairs := func(object string) []attr.Pair { return attr.AppendTexts(nil, []byte(object)) }
	require.Equal(t, pairs(`{"a":1,"b":2,"c":3,"d":4}`), attr.Overlay(nil, pairs(`{"b":2,"c":null,"d":4}`), pairs(`{"a":1,"b":0,"c":3}`)))
}

func FuzzAll(f *testing.F) {
	f.Add([]byte(`{"a\u0001":{"$bytes":"/w=="},"b":[{"c":"]\""}],"d":1.5}`))
	f.Fuzz(func(t *testing.T, object []byte) {
		size := 0
		for key, value := range attr.All(object) {
			size += len(key) + len(value)
			require.LessOrEqual(t, len(attr.Text(value)), len(value))
		}
		require.LessOrEqual(t, size, len(object))
	})
}
