package workload

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

// Line is a line that a pod logged.
type Line struct {
	Nanos                                 int64
	Node, Pod, Service, Trace, Span, Body string
}

func sortLines(lines []Line) []Line {
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Compare(a.Nanos, b.Nanos) })
	return lines
}

// TrainTicket returns the logs of the Nezha data set's archive, in order of time. It
// leaves out the rows that are not valid CSV or have no valid time.
func TrainTicket(path string) (lines []Line, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	z, err := zstd.NewReader(file)
	if err != nil {
		return nil, err
	}
	defer z.Close()
	for archive := tar.NewReader(z); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return sortLines(lines), nil
		} else if err != nil {
			return nil, err
		}
		for rows := csv.NewReader(archive); strings.HasSuffix(header.Name, "_log.csv"); {
			row, err := rows.Read()
			if err == io.EOF {
				break
			} else if _, malformed := errors.AsType[*csv.ParseError](err); malformed {
				continue
			} else if err != nil {
				return nil, err
			}
			if nanos, err := strconv.ParseInt(row[1], 10, 64); err == nil && nanos > 0 {
				pod := strings.Split(row[3], "-")
				lines = append(lines, Line{nanos, row[2], row[3], strings.Join(pod[:max(1, len(pod)-2)], "-"), row[5], row[6], row[7]})
			}
		}
	}
}

// ShopLogs returns n generated lines of requests that go through a few services.
func ShopLogs(n int, start time.Time, seed uint64) (lines []Line) {
	r := rand.New(rand.NewPCG(seed, 0))
	steps := strings.Fields("checkout cart catalog payment shipping currency recommend email fraud inventory")
	for at := start; len(lines) < n; at = at.Add(time.Duration(r.ExpFloat64() * float64(time.Second))) {
		trace, order := fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()), r.Uint32()
		for i := range min(5+r.IntN(30), n-len(lines)) {
			service, replica, took := steps[r.IntN(1+r.IntN(len(steps)))], r.IntN(3), r.ExpFloat64()*40
			body := fmt.Sprintf(`level=info msg="handled request" route=/api/%s/%s order=%08x status=200 took=%.1fms`, service, steps[r.IntN(len(steps))], order, took)
			if r.IntN(100) == 0 {
				body = fmt.Sprintf(`level=error msg="Order not found" order=%08x attempt=%d%s`, order, r.IntN(4), strings.Repeat("\n\tat shop."+service+".Handler.serve", 20))
			}
			lines = append(lines, Line{
				at.Add(time.Duration(i)*time.Millisecond + time.Duration(r.IntN(1e6))).UnixNano(), fmt.Sprint("node-", replica),
				fmt.Sprint(service, "-", replica), service, trace, fmt.Sprintf("%016x", r.Uint64()), body,
			})
		}
	}
	return sortLines(lines)
}

// OnDay returns the lines that many days later, with trace IDs of their own, in their
// bodies too.
func OnDay(lines []Line, day int) []Line {
	moved := slices.Clone(lines)
	for i := 0; i < len(moved) && day != 0; i++ {
		l := &moved[i]
		hash := sha256.Sum256(fmt.Append(nil, day, l.Trace))
		trace := hex.EncodeToString(hash[:16])
		if l.Nanos += int64(day) * int64(24*time.Hour); l.Trace != "" {
			l.Trace, l.Body = trace, strings.ReplaceAll(l.Body, l.Trace, trace)
		}
	}
	return moved
}

// LogRequests returns OTLP requests of size lines each, with a resource for each pod.
func LogRequests(lines []Line, size int) (bodies [][]byte) {
	for chunk := range slices.Chunk(lines, size) {
		logs, pods := plog.NewLogs(), map[string]plog.LogRecordSlice{}
		for _, l := range chunk {
			records, ok := pods[l.Node+l.Pod]
			if !ok {
				resource := logs.ResourceLogs().AppendEmpty()
				resource.Resource().Attributes().PutStr("service.name", l.Service)
				resource.Resource().Attributes().PutStr("k8s.pod.name", l.Pod)
				resource.Resource().Attributes().PutStr("k8s.node.name", l.Node)
				records = resource.ScopeLogs().AppendEmpty().LogRecords()
				pods[l.Node+l.Pod] = records
			}
			record := records.AppendEmpty()
			record.SetTimestamp(pcommon.Timestamp(l.Nanos))
			record.Body().SetStr(l.Body)
			if id, err := hex.DecodeString(l.Trace); err == nil && len(id) == len(pcommon.TraceID{}) {
				record.SetTraceID(pcommon.TraceID(id))
			}
			if id, err := hex.DecodeString(l.Span); err == nil && len(id) == len(pcommon.SpanID{}) {
				record.SetSpanID(pcommon.SpanID(id))
			}
		}
		body, err := new(plog.ProtoMarshaler).MarshalLogs(logs)
		if err != nil {
			panic(err)
		}
		bodies = append(bodies, body)
	}
	return bodies
}
