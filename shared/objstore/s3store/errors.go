package s3store

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/objstore"
)

// classify turns an error of the SDK into one of the store's contract.
func classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	switch code(err) {
	case "NoSuchKey": // Not any 404: an absent bucket is no empty one.
		return fmt.Errorf("%w (%w)", objstore.ErrNotFound, err)
	case "RequestTimeout", "BadDigest", "IncompleteBody":
		return passing(ctx, err)
	}
	switch s := status(err); {
	case s == http.StatusPreconditionFailed:
		return objstore.ErrPrecondition
	// A 409 means that another write was in flight, not that it won.
	case s == http.StatusConflict, s == http.StatusTooManyRequests:
		return passing(ctx, err)
	case s >= 300 && s < 500, s == http.StatusNotImplemented:
		return err
	default:
		return passing(ctx, err)
	}
}

func passing(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Not %w: the timeout of one attempt must not pass for the caller's own.
	return fault.Unavailable.Errorf("%s", err.Error())
}

func code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func status(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// withContentMD5 adds the checksum that older servers require of DeleteObjects.
// The SDK now sends only CRC32.
func withContentMD5(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
}
