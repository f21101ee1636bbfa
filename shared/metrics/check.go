package metrics

import (
	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/frame"
	"github.com/siltdb/silt/shared/metrics/batch"
	"github.com/siltdb/silt/shared/metrics/sample"
)

// Check decodes every byte of the segment at key. It returns the entry that the
// engine gave its sink, and the names of the batches or segments that the segment
// was made from. An error is fault.Corrupt or fault.Newer, and names key.
func (e *Engine) Check(key string, data []byte) (entry catalog.Segment, inputs []string, err error) {
	return e.source.Check(key, data)
}

// CheckBatch decodes all the parts of the batch at key. Its errors are those of Check.
func (e *Engine) CheckBatch(key string, parts [][]byte) error {
	var p batch.Part
	for _, data := range parts {
		if err := readPart(&p, key, data, sample.MetadataSet{}); err != nil {
			return err
		}
	}
	return nil
}

// readPart decodes a part of the batch at key, and adds its metadata to a set.
func readPart(p *batch.Part, key string, data []byte, metadata sample.MetadataSet) error {
	if err := p.Read(key, data); err != nil {
		return err
	}
	if err := metadata.Read(p.Metadata); err != nil {
		return frame.Damaged(key, err)
	}
	return nil
}
