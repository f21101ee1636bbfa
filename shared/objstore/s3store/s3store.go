// Package s3store is a store in an S3 bucket, or on a server that speaks S3.
package s3store

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // Content-MD5 guards against damage, not attack.
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/siltdb/silt/shared/fault"
	"github.com/siltdb/silt/shared/objstore"
)

const (
	// connections is enough for a query's parallel reads and ingest's writes, and
	// leaves most of Lambda's 1,024 descriptors free.
	connections = 256
	// patience is how long a request may take before it is retried, apart from
	// the time that its bytes take at slowestTransfer a second.
	patience        = 8 * time.Second
	slowestTransfer = 1 << 20
)

// Store implements objstore.Store. It makes one attempt per call, and leaves
// retries to objstore.Client.
type Store struct {
	client         *s3.Client
	bucket, prefix string
	// versioned is set once an answer has shown that the bucket keeps versions.
	versioned atomic.Bool
}

// Open returns the store at s3://bucket/prefix. Credentials, region and
// endpoint come from the AWS SDK's usual sources.
func Open(ctx context.Context, url string) (*Store, error) {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
	if bucket == "" {
		return nil, fault.Invalid.Errorf("store %q names no bucket; write s3://bucket/prefix", url)
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns, t.MaxIdleConnsPerHost, t.MaxConnsPerHost = connections, connections, connections
			t.ResponseHeaderTimeout = patience
		})))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		// Some servers reject the SDK's default checksums. Uploads carry
		// Content-MD5, which all verify, and what is read has checksums of its own.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
		if o.BaseEndpoint != nil {
			o.UsePathStyle = true
			if o.Region == "" {
				o.Region = "us-east-1"
			}
		}
	})
	if client.Options().Region == "" {
		return nil, fault.Invalid.Errorf("store %s needs a region; set AWS_REGION", url)
	}
	return &Store{client: client, bucket: bucket, prefix: prefix}, nil
}

func allowance(size int64) time.Duration {
	return patience + time.Duration(size/slowestTransfer)*time.Second
}

// Get implements objstore.Store.
func (s *Store) Get(ctx context.Context, key string) (objstore.Object, error) {
	return s.get(ctx, key, nil)
}

// GetRange implements objstore.Store.
func (s *Store) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	o, err := s.get(ctx, key, new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)))
	if status(err) == http.StatusRequestedRangeNotSatisfiable {
		return nil, nil
	}
	return o.Data, err
}

func (s *Store) get(ctx context.Context, key string, byteRange *string) (objstore.Object, error) {
	request, cancel := context.WithCancel(ctx)
	defer cancel()
	out, err := s.client.GetObject(request, &s3.GetObjectInput{Bucket: &s.bucket, Key: new(s.prefix + key), Range: byteRange})
	if err != nil {
		return objstore.Object{}, classify(ctx, err)
	}
	defer out.Body.Close()
	size := aws.ToInt64(out.ContentLength)
	defer time.AfterFunc(allowance(size), cancel).Stop()
	body := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := io.Copy(body, out.Body); err != nil {
		return objstore.Object{}, passing(ctx, err)
	}
	return objstore.Object{Data: body.Bytes(), ETag: aws.ToString(out.ETag), Modified: aws.ToTime(out.LastModified)}, nil
}

// Create implements objstore.Store.
func (s *Store) Create(ctx context.Context, key string, data []byte) error {
	return s.put(ctx, key, data, &s3.PutObjectInput{IfNoneMatch: new("*")})
}

// Swap implements objstore.Store.
func (s *Store) Swap(ctx context.Context, key string, data []byte, etag string) error {
	err := s.put(ctx, key, data, &s3.PutObjectInput{IfMatch: &etag})
	if code(err) == "NoSuchKey" {
		return objstore.ErrPrecondition
	}
	return err
}

func (s *Store) put(ctx context.Context, key string, data []byte, in *s3.PutObjectInput) error {
	request, cancel := context.WithTimeout(ctx, allowance(int64(len(data))))
	defer cancel()
	sum := md5.Sum(data) //nolint:gosec // See the import.
	in.Bucket, in.Key, in.Body = &s.bucket, new(s.prefix+key), bytes.NewReader(data)
	in.ContentMD5 = new(base64.StdEncoding.EncodeToString(sum[:]))
	out, err := s.client.PutObject(request, in)
	if err == nil && aws.ToString(out.VersionId) != "" && *out.VersionId != "null" {
		s.versioned.Store(true)
	}
	return classify(ctx, err)
}

// List implements objstore.Store.
func (s *Store) List(ctx context.Context, prefix, after string) ([]objstore.Entry, bool, error) {
	in := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: new(s.prefix + prefix)}
	if after != "" {
		in.StartAfter = new(s.prefix + after)
	}
	for {
		request, cancel := context.WithTimeout(ctx, 2*patience)
		out, err := s.client.ListObjectsV2(request, in)
		cancel()
		if err != nil {
			return nil, false, classify(ctx, err)
		}
		page := make([]objstore.Entry, len(out.Contents))
		for i, o := range out.Contents {
			key := strings.TrimPrefix(aws.ToString(o.Key), s.prefix)
			page[i] = objstore.Entry{Key: key, Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)}
		}
		// S3 can answer with an empty page that is not the last.
		if more := aws.ToBool(out.IsTruncated); len(page) > 0 || !more {
			return page, more, nil
		}
		in.ContinuationToken = out.NextContinuationToken
	}
}
