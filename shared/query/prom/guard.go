package prom

import (
	"cmp"
	"maps"
	"strings"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/siltdb/silt/shared/budget"
	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/query/tuned"
)

// The engine counts samples against its limit, and nothing else. These checks
// cover what else a short query can make it allocate.

const (
	// maxTokens bounds a query, since parsing takes time that grows with the square
	// of its depth. A long regular expression is one token.
	maxTokens = 10_000
	// maxGrowth bounds how many labels' worth a query may put into one label. Text
	// in the query counts as one for each labelBytes.
	maxGrowth  = 256
	labelBytes = 64
	// stepBytes is what the engine allocates for each step of a subquery, up front.
	stepBytes = 16
)

func checkLength(query string) error {
	if len(query) <= maxTokens {
		return nil
	}
	lexer := parser.Lex(query)
	var item parser.Item
	for range maxTokens {
		if lexer.NextItem(&item); item.Typ == parser.EOF || item.Typ == parser.ERROR {
			return nil
		}
	}
	return fault.Invalid.Errorf("the query has more than %d tokens; split it", maxTokens)
}

// holdSubqueries charges for the steps of the subqueries in an expression that is
// evaluated over span milliseconds.
func holdSubqueries(account *budget.Account, expr parser.Expr, span float64) error {
	if n, ok := expr.(*parser.SubqueryExpr); ok {
		step := cmp.Or(n.Step, tuned.SubqueryStep).Milliseconds()
		if step <= 0 {
			return fault.Invalid.Errorf("the step of a subquery must be at least 1ms")
		}
		span += float64(n.Range.Milliseconds())
		if err := account.Hold(int(min(stepBytes*span/float64(step), 1<<50))); err != nil {
			return err
		}
	}
	for _, child := range children(expr) {
		if err := holdSubqueries(account, *child, span); err != nil {
			return err
		}
	}
	return nil
}

// growth returns, for each label that an expression builds, how many stored labels'
// worth it may hold. Nested joins of a label with itself grow exponentially.
func growth(expr parser.Expr) (map[string]int, error) {
	var built map[string]int
	for _, child := range children(expr) {
		more, err := growth(*child)
		if err != nil {
			return nil, err
		}
		if len(more) > len(built) {
			built, more = more, built
		}
		maps.DeleteFunc(more, func(name string, size int) bool { return size <= built[name] })
		maps.Copy(built, more)
	}
	call, ok := expr.(*parser.Call)
	if !ok || call.Func.Name != "label_join" && call.Func.Name != "label_replace" {
		return built, nil
	}
	var args []string
	for _, arg := range call.Args[1:] {
		if text, ok := arg.(*parser.StringLiteral); ok {
			args = append(args, text.Val)
		} else {
			return built, nil // The engine refuses it.
		}
	}
	size := len(args[1])/labelBytes + strings.Count(args[1], "$")*max(built[args[min(2, len(args)-1)]], 1)
	if call.Func.Name == "label_join" {
		size = 0
		for _, source := range args[2:] {
			size += len(args[1])/labelBytes + max(built[source], 1)
		}
	}
	if size > maxGrowth {
		return nil, fault.Invalid.Errorf("%s makes label %.40q over %d times as long as a stored one", call.Func.Name, args[0], maxGrowth)
	}
	if built == nil {
		built = map[string]int{}
	}
	built[args[0]] = max(built[args[0]], size)
	return built, nil
}
