package tenant

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"

	"github.com/siltdb/silt/shared/fault"
)

// Authenticator maps tokens to tenants.
type Authenticator struct {
	registry *Registry
	operator [sha256.Size]byte
}

// NewAuthenticator accepts the operator's token, which acts on the tenant Default.
func NewAuthenticator(registry *Registry, operatorToken string) *Authenticator {
	return &Authenticator{registry, sha256.Sum256([]byte(operatorToken))}
}

// Verify checks a token without asking the store.
func (a *Authenticator) Verify(token string) error {
	if token == "" {
		return fault.Unauthenticated.Errorf(`no token: send "Authorization: Bearer <token>", or the token as a Basic password`)
	}
	// Comparing hashes hides the token's length as well as its bytes.
	if hash := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(hash[:], a.operator[:]) != 1 {
		return fault.Unauthenticated.Errorf("the token is not valid")
	}
	return nil
}

// Tenant returns the tenant that a verified token acts on.
func (a *Authenticator) Tenant(ctx context.Context) (*Record, error) {
	return a.registry.Get(ctx, Default)
}
