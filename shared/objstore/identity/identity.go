// Package identity has the two records that say what a store is: one that silt
// serves, or a backup of such a store.
package identity

import (
	"context"
	"time"

	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/host"
	"github.com/siltdb/silt/shared/layout"
	"github.com/siltdb/silt/shared/objstore"
)

// The version of the store's record is that of the layout.
func storeFormat() frame.Format  { return frame.Format{Kind: [2]byte{'S', 'R'}, Version: 1} }
func backupFormat() frame.Format { return frame.Format{Kind: [2]byte{'S', 'B'}, Version: 1} }

// Store says that a store has qualified.
type Store struct {
	ID        uint64    `json:"id"`
	Qualified time.Time `json:"qualified"`
}

// ReadStore returns a store's record, or objstore.ErrNotFound.
func ReadStore(ctx context.Context, s objstore.Store) (Store, error) {
	return read[Store](ctx, s, layout.StoreRecord, storeFormat())
}

// Qualified records that a store has qualified, unless it says so already.
func Qualified(ctx context.Context, s objstore.Store, h host.Host) error {
	data, err := storeFormat().Marshal(Store{h.Uint64(), h.Now().UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	return objstore.CreateUnique(ctx, s, layout.StoreRecord, data)
}

// Backup marks a copy that nothing may serve.
type Backup struct {
	// Of is the ID of the store that it copies.
	Of uint64 `json:"of"`
	// Restoring is set in the target of a restore, until that has finished.
	Restoring bool `json:"restoring,omitempty"`
	// Run is chosen by the copy that started last.
	Run uint64 `json:"run"`
	// Taken is when the last copy that finished began. It has all that was
	// acknowledged by then.
	Taken time.Time `json:"taken,omitzero"`
}

// ReadBackup returns a backup's record, or objstore.ErrNotFound.
func ReadBackup(ctx context.Context, s objstore.Store) (Backup, error) {
	return read[Backup](ctx, s, layout.BackupRecord, backupFormat())
}

// Write stores the record.
func (b Backup) Write(ctx context.Context, s objstore.Store, h host.Host) error {
	data, err := backupFormat().Marshal(b)
	if err != nil {
		return err
	}
	return objstore.Put(ctx, s, h, layout.BackupRecord, data)
}

func read[R any](ctx context.Context, s objstore.Store, key string, format frame.Format) (record R, err error) {
	o, err := s.Get(ctx, key)
	if err == nil {
		err = format.Unmarshal(key, o.Data, &record)
	}
	return record, err
}

// Decode checks either record, and returns its contents for display.
func Decode(key string, data []byte) (any, error) {
	if key == layout.BackupRecord {
		record := new(Backup)
		return record, backupFormat().Unmarshal(key, data, record)
	}
	record := new(Store)
	return record, storeFormat().Unmarshal(key, data, record)
}
