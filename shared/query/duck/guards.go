package duck

import (
	"fmt"
	"strings"
)

// guardMark is where the message of a guard starts, within that of the cast.
const guardMark = "silt: "

// guards returns the statements that wrap the functions whose results grow with a number.
// DuckDB's memory limit does not cover the values that an expression makes, so a slip in
// such a number would end the process.
func guards(memory int64) string {
	limit := max(memory/64, 1<<20)
	var statements []string
	// Each form is its parameters, and the bytes that the result takes.
	guard := func(name string, forms ...[2]string) {
		var overloads []string
		for _, form := range forms {
			var args []string
			for param := range strings.SplitSeq(form[0], ", ") {
				args = append(args, strings.Fields(param)[0])
			}
			// A cast that fails, since error() would make the call volatile.
			refusal := fmt.Sprintf("'%s%s would make a value of over %d KiB; make a smaller one, or raise --memory'::BOOLEAN", guardMark, name, limit>>10)
			overloads = append(overloads, fmt.Sprintf("(%s) AS CASE WHEN CASE WHEN %s > %d THEN %s END THEN NULL ELSE system.main.%s(%s) END",
				form[0], form[1], limit, refusal, name, strings.Join(args, ", ")))
		}
		statements = append(statements, "CREATE MACRO "+name+strings.Join(overloads, ", "))
	}
	guard("repeat", [2]string{"x, n", "strlen(x::VARCHAR) * n::DOUBLE"})
	guard("bitstring", [2]string{"x, n", "n::DOUBLE / 8"})
	for _, name := range []string{"lpad", "rpad"} {
		guard(name, [2]string{"x, n, pad", "n::DOUBLE"})
	}
	for _, name := range []string{"list_resize", "array_resize"} {
		guard(name, [2]string{"x, n", "8 * n::DOUBLE"}, [2]string{"x, n, fill", "8 * n::DOUBLE"})
	}
	for _, name := range []string{"range", "generate_series"} {
		guard(name, [2]string{"b", "8 * b::DOUBLE"}, [2]string{"a, b", "8 * (b::DOUBLE - a::DOUBLE)"},
			[2]string{"a, b, step BIGINT", "8 * (b::DOUBLE - a::DOUBLE) / nullif(step, 0)"},
			[2]string{"a, b, step", "8 * (epoch(b::TIMESTAMP) - epoch(a::TIMESTAMP)) / nullif(epoch(step::INTERVAL), 0)"})
	}
	return strings.Join(statements, "; ")
}
