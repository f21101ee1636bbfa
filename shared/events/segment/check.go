package segment

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/siltdb/silt/shared/catalog"
	"github.com/siltdb/silt/shared/events/table"
	"github.com/siltdb/silt/shared/frame"
)

// Check verifies and decodes a whole object. It returns its entry, as far as a
// Writer fills one in, and the names of its inputs.
func Check(schema table.Schema, key string, data []byte) (entry catalog.Segment, inputs []string, err error) {
	start, end, err := findDirectory(key, data)
	if err != nil {
		return entry, nil, err
	}
	s, err := readDirectory(schema, key, data[start:end])
	if err != nil {
		return entry, nil, err
	}
	// A range outside the object gives no bytes, which fail their checksum.
	part := func(e Extent) []byte {
		if e.Offset < 0 || e.Length < 0 || e.Offset > int64(start)-e.Length {
			return nil
		}
		return data[e.Offset : e.Offset+e.Length]
	}
	for i := range s.Groups {
		g := &s.Groups[i]
		for c := range g.Chunks {
			if _, err := s.Decode(g, c, part(g.Chunks[c].Extent)); err != nil {
				return entry, nil, err
			}
		}
		if _, err := sieveFormat().Open(key, part(g.Sieve)); err != nil {
			return entry, nil, err
		}
	}
	for page := range s.index.pages {
		if _, err := readIndexPage(key, part(Extent{s.index.offset + page*s.index.pageSize, s.index.pageSize})); err != nil {
			return entry, nil, err
		}
	}
	names, err := inputsFormat().Open(key, part(s.inputs))
	return s.entry(len(data), start, end-start), strings.Fields(string(names)), err
}

// findDirectory goes from the end of the file to the trailer, and verifies every
// byte by it.
func findDirectory(key string, data []byte) (start, end int, err error) {
	const lengthAndMagic = 8
	trailerSize := len(trailerFormat().Append(nil, trailer{}.encode()))
	if len(data) < lengthAndMagic || string(data[len(data)-len(magic):]) != magic {
		return 0, 0, frame.Damaged(key, errors.New("it does not end as a Parquet file does"))
	}
	footerStart := len(data) - lengthAndMagic - int(binary.LittleEndian.Uint32(data[len(data)-lengthAndMagic:]))
	if end = footerStart - trailerSize; end < 0 {
		return 0, 0, frame.Damaged(key, errors.New("its footer is longer than itself"))
	}
	payload, err := trailerFormat().Open(key, data[end:footerStart])
	if err != nil {
		return 0, 0, err
	}
	var length uint32
	if len(payload) >= 4 {
		length = binary.LittleEndian.Uint32(payload)
	}
	want := trailer{length, checksum(data[:end]), checksum(data[footerStart:])}
	if start = end - int(length); start < 0 || string(payload) != string(want.encode()) {
		return 0, 0, frame.Damaged(key, errors.New("checksum mismatch"))
	}
	return start, end, nil
}
