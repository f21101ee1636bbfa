package plan

import "slices"

// maxTop bounds a Top, whose answer is held until it is known to be complete.
const maxTop = 50_000

// Top is an ORDER BY time with a LIMIT. If the statement gives Limit rows when it is
// run on all the rows from some time on, then those are its answer.
type Top struct {
	Limit, Offset int
	// Oldest is for ascending order, and so all the rows up to some time.
	Oldest bool
}

func (b *binder) top(ref *reference) *Top {
	orders, limit := modifier(b.root, "ORDER_MODIFIER").list("orders"), modifier(b.root, "LIMIT_MODIFIER")
	if len(orders) == 0 || limit.text("limit_type") != "ROW_COUNT" || len(b.root.list("modifiers")) != 2 || groups(b.root) {
		return nil
	}
	count, isCount := numberOf(limit.child("limit"), b.params).(int64)
	offset, isOffset := numberOf(limit.child("offset"), b.params).(int64)
	c, isColumn := ref.resolve(b.sortKey(orders[0].child("expression")))
	if !isCount || !isOffset && limit["offset"] != nil || count <= 0 || offset < 0 || count > maxTop-offset || !isColumn || !c.isEventTime() {
		return nil
	}
	return &Top{int(count), int(offset), orders[0].text("type") != "DESCENDING"}
}

// sortKey returns the expression that a term of ORDER BY stands for, or nil.
func (b *binder) sortKey(term node) node {
	items := b.root.list("select_list")
	isStar := func(item node) (star bool) {
		walk(item, func(n node) bool {
			name, _ := n.call()
			star = star || n.text("class") == "STAR" || name == "unnest" || name == "unlist"
			return !star
		})
		return star
	}
	if number, ok := numberOf(term, nil).(int64); ok && number >= 1 && number <= int64(len(items)) && !slices.ContainsFunc(items[:number], isStar) {
		return items[number-1]
	}
	path, key := term.names("column_names"), term
	for _, item := range items {
		// Anything but a bare star may make a column of that name, and so may x.name.
		own := item.names("column_names")
		switch bare := item.text("class") == "STAR" && item["alias"] == nil && item["replace_list"] == nil && item["rename_list"] == nil; {
		case len(path) != 1 || bare:
		case isStar(item):
			return nil
		case item.name("alias") == path[0] || item["alias"] == nil && len(own) > 0 && own[len(own)-1] == path[0]:
			if key[numberKey] != term[numberKey] {
				return nil
			}
			key = item
		}
	}
	return key
}
