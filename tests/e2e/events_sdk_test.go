//go:build full

package e2e

import (
	"debug/elf"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/siltdb/silt/tests/rig"
)

// staticFunctions builds the bootstraps that are deployed, and returns a folder that
// has each under its function's name.
func staticFunctions(t *testing.T) string {
	out, err := exec.Command("make", "-C", "../..", "functions").CombinedOutput()
	require.NoError(t, err, "%s", out)
	dir := t.TempDir()
	for _, name := range rig.Functions() {
		path, err := filepath.Abs(filepath.Join("../../bin", name, "bootstrap"))
		require.NoError(t, err)
		file, err := elf.Open(path)
		require.NoError(t, err)
		for _, p := range file.Progs {
			require.NotContains(t, []elf.ProgType{elf.PT_INTERP, elf.PT_DYNAMIC}, p.Type, "%s is not static", name)
		}
		require.NoError(t, errors.Join(file.Close(), os.Symlink(path, filepath.Join(dir, name))))
	}
	return dir
}

// sendOrders has the SDK trace and log n orders, of which every tenth fails. It
// returns the trace ID of the first.
func sendOrders(t *testing.T, url string, n int) (first trace.TraceID) {
	ctx, headers := t.Context(), map[string]string{"Authorization": "Bearer " + rig.Token}
	spans, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url+"/v1/traces"), otlptracehttp.WithHeaders(headers))
	require.NoError(t, err)
	logs, err := otlploghttp.New(ctx, otlploghttp.WithEndpointURL(url+"/v1/logs"), otlploghttp.WithHeaders(headers), otlploghttp.WithCompression(otlploghttp.GzipCompression))
	require.NoError(t, err)
	shop := resource.NewSchemaless(attribute.String("service.name", "shop"))
	tracers := sdktrace.NewTracerProvider(sdktrace.WithResource(shop), sdktrace.WithBatcher(spans))
	loggers := sdklog.NewLoggerProvider(sdklog.WithResource(shop), sdklog.WithProcessor(sdklog.NewBatchProcessor(logs)))
	for i := range n {
		ctx, order := tracers.Tracer("orders").Start(ctx, "order", trace.WithAttributes(attribute.Int("order", i)))
		ctx, charge := tracers.Tracer("orders").Start(ctx, "charge", trace.WithLinks(trace.LinkFromContext(ctx)))
		var record log.Record
		record.SetBody(attribute.StringValue("card accepted"))
		record.AddAttributes(attribute.Float64("amount", float64(i)+0.5))
		if i%10 == 0 {
			record.SetBody(attribute.StringValue("card declined"))
			record.SetSeverity(log.SeverityError)
			charge.SetStatus(codes.Error, "declined")
			charge.AddEvent("retry")
		}
		loggers.Logger("payments").Emit(ctx, record)
		charge.End()
		if order.End(); i == 0 {
			first = order.SpanContext().TraceID()
		}
	}
	require.NoError(t, errors.Join(tracers.Shutdown(ctx), loggers.Shutdown(ctx)))
	return first
}

func TestSDKSendsToFolderMinIOAndLambda(t *testing.T) {
	bucket := minio(t)
	onLambda, err := rig.StartLambda(staticFunctions(t), t.TempDir(), rig.Store{Location: "s3://bucket/lambda", Env: bucket.Env})
	require.NoError(t, err)
	defer onLambda.Close()
	for name, silt := range map[string]rig.Client{"folder": serve(t, folderStore(t)).Client, "MinIO": serve(t, bucket).Client, "Lambda": onLambda.Client} {
		t.Run(name, func(t *testing.T) {
			// Each round adds orders, so the last merges several segments.
			for round, stage := range []string{"", "fold", "fold", "compact?full=true"} {
				id, rounds := sendOrders(t, silt.URL, 100), round+1
				if stage != "" {
					require.NoError(t, silt.Admin(stage))
				}
				for statement, want := range map[string]string{
					`SELECT count(*) AS n, sum(attrs['amount']::DOUBLE) AS total FROM logs WHERE service_name = 'shop'`: fmt.Sprintf(`{"n":%d,"total":%d}`, 100*rounds, 5000*rounds),
					`SELECT list(name ORDER BY start_ns) AS names FROM spans WHERE trace_id = '` + id.String() + `'`:    `{"names":["order","charge"]}`,
					`SELECT count(*) AS n, max(o.attrs['order']::INT) AS last, min(c.events->>'$[0].name') AS event,
						bool_and((c.links->>'$[0].span_id') = o.span_id) AS linked
					FROM logs l JOIN spans c USING (trace_id, span_id) JOIN spans o ON o.span_id = c.parent_span_id
					WHERE has_word(l.body, 'declined') AND l.severity_num = 17 AND c.status_code = 2`: fmt.Sprintf(`{"n":%d,"last":90,"event":"retry","linked":true}`, 10*rounds),
				} {
					r := succeeded(t)(silt.Do(http.MethodPost, "/api/v1/sql", []byte(statement), "Accept", "application/x-ndjson"))
					require.JSONEq(t, want, string(r.Body), "after %q: %s", stage, statement)
				}
			}
		})
	}
}
