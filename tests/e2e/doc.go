// Package e2e tests the built programs. The tests that need other programs have
// the build tag "full".
package e2e
