// Package fault types errors by what the caller should do about them: fix the
// input, retry, or give up. Package api/reply turns a kind into a status code.
package fault

import (
	"errors"
	"fmt"
)

// Kind is a class of failure. It is an error, so errors.Is(err, fault.Corrupt)
// tests for it through any wrapping.
type Kind string

// Error returns the kind's name.
func (k Kind) Error() string { return string(k) }

// The caller must change the request.
const (
	Invalid         Kind = "invalid"
	Unauthenticated Kind = "unauthenticated"
	TooLarge        Kind = "too large"
	Unsupported     Kind = "unsupported"
	// Unacceptable is a request for a form of reply that there is not.
	Unacceptable Kind = "unacceptable"
	// Refused is a well-formed request that cannot be carried out as asked,
	// such as a query over its budget.
	Refused Kind = "refused"
)

// Unavailable is a passing failure: the same request may succeed later.
const Unavailable Kind = "unavailable"

// Only an operator can help.
const (
	// Corrupt is a stored object that is damaged or missing.
	Corrupt Kind = "corrupt"
	// Newer is a stored object in a format that this build does not know.
	Newer Kind = "newer format"
)

type kinded struct {
	kind Kind
	error
}

func (e kinded) Unwrap() []error { return []error{e.kind, e.error} }

// Errorf returns an error of this kind. The format may use %w.
func (k Kind) Errorf(format string, args ...any) error {
	return kinded{k, fmt.Errorf(format, args...)}
}

// KindOf returns the outermost kind in err, or "" if it has none.
func KindOf(err error) Kind {
	var k Kind
	errors.As(err, &k)
	return k
}
