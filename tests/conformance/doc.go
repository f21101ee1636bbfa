// Package conformance holds silt, run in process behind its real routes, to
// Prometheus's own tests and to the wire protocols.
package conformance
