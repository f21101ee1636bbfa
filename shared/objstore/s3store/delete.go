package s3store

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// Delete implements objstore.Store. On a versioned bucket a plain delete leaves a
// marker, which every later listing must step over. Each query lists the inbox, so
// its objects are deleted by version.
func (s *Store) Delete(ctx context.Context, keys []string) error {
	var (
		plain []types.ObjectIdentifier
		inbox []string
	)
	versioned := s.versioned.Load()
	for _, key := range keys {
		isBatch := strings.HasPrefix(key, layout.InboxRoot)
		if isBatch {
			inbox = append(inbox, s.prefix+key)
		}
		if !isBatch || !versioned {
			plain = append(plain, types.ObjectIdentifier{Key: new(s.prefix + key)})
		}
	}
	if err := s.delete(ctx, plain); err != nil || !s.versioned.Load() {
		return err
	}
	slices.Sort(inbox)
	for len(inbox) > 0 {
		dir, n := path.Dir(inbox[0]), 1
		for n < len(inbox) && path.Dir(inbox[n]) == dir {
			n++
		}
		if err := s.deleteVersions(ctx, dir+"/", inbox[:n]); err != nil {
			return fmt.Errorf("on a versioned bucket, with s3:ListBucketVersions and s3:DeleteObjectVersion: %w", err)
		}
		inbox = inbox[n:]
	}
	return nil
}

func (s *Store) delete(ctx context.Context, objects []types.ObjectIdentifier) error {
	if len(objects) == 0 {
		return nil
	}
	request, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	out, err := s.client.DeleteObjects(request, &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: &types.Delete{Objects: objects}}, withContentMD5)
	if err != nil {
		return classify(ctx, err)
	}
	// With versioning suspended, this may be the first sign of it.
	if slices.ContainsFunc(out.Deleted, func(d types.DeletedObject) bool { return aws.ToBool(d.DeleteMarker) }) {
		s.versioned.Store(true)
	}
	// The failures of single keys come inside a 200.
	for _, e := range out.Errors {
		err := fmt.Errorf("%s: %s: %s", aws.ToString(e.Key), aws.ToString(e.Code), aws.ToString(e.Message))
		switch aws.ToString(e.Code) {
		case "NoSuchKey", "NoSuchVersion":
		case "AccessDenied":
			return err
		default:
			return passing(ctx, err)
		}
	}
	return nil
}

// deleteVersions removes every version and marker of the keys, which are sorted and
// all in dir.
func (s *Store) deleteVersions(ctx context.Context, dir string, keys []string) error {
	var found []types.ObjectIdentifier
	// A listing starts after its marker, and a key sorts after its own beginning.
	in := &s3.ListObjectVersionsInput{Bucket: &s.bucket, Prefix: &dir, KeyMarker: new(keys[0][:len(keys[0])-1])}
	for {
		request, cancel := context.WithTimeout(ctx, 2*patience)
		out, err := s.client.ListObjectVersions(request, in)
		cancel()
		if err != nil {
			return classify(ctx, err)
		}
		take := func(key, version *string) {
			if _, ok := slices.BinarySearch(keys, aws.ToString(key)); ok {
				found = append(found, types.ObjectIdentifier{Key: key, VersionId: version})
			}
		}
		// Markers go last, or the versions under them would come back.
		for _, v := range out.Versions {
			take(v.Key, v.VersionId)
		}
		for _, m := range out.DeleteMarkers {
			take(m.Key, m.VersionId)
		}
		if !aws.ToBool(out.IsTruncated) || aws.ToString(out.NextKeyMarker) > keys[len(keys)-1] {
			break
		}
		in.KeyMarker, in.VersionIdMarker = out.NextKeyMarker, out.NextVersionIdMarker
	}
	for some := range slices.Chunk(found, objstore.PageSize) {
		if err := s.delete(ctx, some); err != nil {
			return err
		}
	}
	return nil
}
