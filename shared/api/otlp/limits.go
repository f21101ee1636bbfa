package otlp

import (
	"encoding/json"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/siltdb/silt/shared/api/wire"
	"github.com/siltdb/silt/shared/fault"
)

// Two bytes of a body can decode to a structure of a hundred, so a body is weighed
// before it is decoded.
const (
	// maxDecoded bounds the estimate, which is itemBytes for each message and more
	// for what is large or packed.
	maxDecoded = 112 << 20
	itemBytes  = 56
	// maxDepth bounds nesting. An attribute that is a map 20 deep comes to about 90.
	maxDepth = 400
	// maxRecordsDepth is that of JSON with logs or spans, where a record that is merely
	// past table.MaxDepth is rejected alone.
	maxRecordsDepth = 5000
	// smallBody cannot reach maxDecoded, and pdata bounds the depth of protobuf.
	smallBody = 256 << 10
)

func checkWeight(bytes, depth, maxDepth int) error {
	if depth > maxDepth {
		return fault.Invalid.Errorf("the body nests more than %d levels deep", maxDepth)
	}
	if bytes > maxDecoded {
		return fault.TooLarge.Errorf("the body would take more than %d MiB once decoded; send smaller batches", maxDecoded>>20)
	}
	return nil
}

func checkJSON(body []byte, maxDepth int) error {
	weight, depth, deepest, quoted := len(body)/2, 0, 0, false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{':
			weight, depth = weight+2*itemBytes, depth+1
		case c == '[':
			depth++
		case c == '}' || c == ']':
			deepest, depth = max(deepest, depth), depth-1
		case c == ',':
			weight += 16
		}
	}
	if err := checkWeight(weight, max(deepest, depth), maxDepth); err != nil || json.Valid(body) {
		return err
	}
	// pdata stops at the end of the first value, and would drop whatever follows.
	return json.Unmarshal(body, new(struct{}))
}

// message is a type of message in opentelemetry/proto/metrics/v1, or a packed list.
type message byte

const (
	scalar message = iota
	packed
	leaf
	request
	resourceMetrics
	resource
	scopeMetrics
	scope
	metric
	numbers
	histograms
	exponentials
	summaries
	numberPoint
	histogramPoint
	exponentialPoint
	summaryPoint
	exemplar
	buckets
	keyValue
	anyValue
	array
	keyValues
	entity
	messages
)

// childOf returns the type of a field.
func childOf(parent message, field protowire.Number) message {
	const deprecatedScopeMetrics = 1000
	if parent == resourceMetrics && field == deprecatedScopeMetrics {
		return scopeMetrics
	}
	if field > 12 {
		return scalar
	}
	return [messages][13]message{
		request:          {1: resourceMetrics},
		resourceMetrics:  {1: resource, 2: scopeMetrics},
		resource:         {1: keyValue, 3: entity},
		entity:           {3: leaf, 4: leaf},
		scopeMetrics:     {1: scope, 2: metric},
		scope:            {3: keyValue},
		metric:           {5: numbers, 7: numbers, 9: histograms, 10: exponentials, 11: summaries, 12: keyValue},
		numbers:          {1: numberPoint},
		histograms:       {1: histogramPoint},
		exponentials:     {1: exponentialPoint},
		summaries:        {1: summaryPoint},
		numberPoint:      {5: exemplar, 7: keyValue},
		histogramPoint:   {8: exemplar, 9: keyValue},
		exponentialPoint: {1: keyValue, 8: buckets, 9: buckets, 11: exemplar},
		summaryPoint:     {6: leaf, 7: keyValue},
		exemplar:         {7: keyValue},
		buckets:          {2: packed},
		keyValue:         {2: anyValue},
		anyValue:         {5: array, 6: keyValues},
		array:            {1: anyValue},
		keyValues:        {1: keyValue},
	}[parent][field]
}

func checkProtobuf(body []byte) error {
	if len(body) <= smallBody {
		return nil
	}
	weight := len(body) / 2
	return weigh(request, body, 0, &weight)
}

func weigh(kind message, encoded []byte, depth int, weight *int) error {
	m := wire.Message{Rest: encoded}
	for m.Fail(checkWeight(*weight, depth, maxDepth)); m.Next(); {
		switch child := childOf(kind, m.Field); {
		case child == scalar:
		case !m.IsBytes():
			*weight += 16
		case child == packed:
			*weight += 16 * len(m.Bytes())
		default:
			if *weight += itemBytes; child < buckets {
				*weight += 3 * itemBytes
			}
			m.Fail(weigh(child, m.Bytes(), depth+1, weight))
		}
	}
	m.Fail(checkWeight(*weight, depth, maxDepth))
	return m.Err
}
