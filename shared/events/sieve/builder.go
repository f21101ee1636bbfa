package sieve

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Set is a set of hashes. The zero Set is empty.
type Set struct {
	// slots holds each hash with its lowest bit set, so that 0 is free.
	slots  []uint64
	hashes []uint64
}

// Add reports whether the hash is new.
func (s *Set) Add(hash uint64) bool {
	if len(s.hashes)*2 >= len(s.slots) {
		s.grow()
	}
	for at, mask := int(hash>>32), len(s.slots)-1; ; at++ {
		switch slot := &s.slots[at&mask]; *slot {
		case hash | 1:
			return false
		case 0:
			*slot, s.hashes = hash|1, append(s.hashes, hash)
			return true
		}
	}
}

func (s *Set) grow() {
	old := s.hashes
	s.slots, s.hashes = make([]uint64, max(64, 4*len(s.slots))), s.hashes[:0]
	for _, hash := range old {
		s.Add(hash)
	}
}

// All returns the hashes, in the order that they came. It is valid until Reset.
func (s *Set) All() []uint64 { return s.hashes }

// Reset empties the set.
func (s *Set) Reset() {
	if len(s.hashes) < len(s.slots)/256 {
		s.slots = nil
	}
	clear(s.slots)
	s.hashes = s.hashes[:0]
}

// Builder makes a sieve.
type Builder struct{ Set }

// AddText adds the words of a text, and what is within them.
//
// This is most of the cost of a fold after compression. It classifies 64 bytes at a
// time, taking all outside ASCII for parts of words, and looks closer only at a run
// that it has not met before.
func (b *Builder) AddText(text []byte) {
	var (
		from  int
		carry uint64
	)
	for base := 0; base <= len(text); base += 64 {
		mask := wordMask(text[base:])
		before := mask<<1 | carry
		starts, ends := mask&^before, before&^mask
		for inside := carry != 0; ends != 0; ends, inside = ends&(ends-1), false {
			if !inside {
				from, starts = base+bits.TrailingZeros64(starts), starts&(starts-1)
			}
			to := base + bits.TrailingZeros64(ends)
			var hash uint64
			if to-from <= 8 && from+8 <= len(text) {
				hash = mix(binary.LittleEndian.Uint64(text[from:]) & (^uint64(0) >> ((64 - 8*(to-from)) & 63)))
			} else {
				hash = wordHash(text[from:to])
			}
			if len(b.slots) > 0 && b.slots[int(hash>>32)&(len(b.slots)-1)] == hash|1 {
				continue
			}
			if b.Add(hash) {
				b.addRun(text[from:to])
			}
		}
		if carry = mask >> 63; starts != 0 {
			from = base + bits.TrailingZeros64(starts)
		}
	}
}

func (b *Builder) addRun(run []byte) {
	add := func(hash uint64) { b.Add(hash) }
	if !slices.ContainsFunc(run, func(c byte) bool { return c >= 0x80 }) {
		eachGram(run, true, true, add)
		return
	}
	for from, to := range words(run) {
		b.Add(wordHash(run[from:to]))
		eachGram(run[from:to], true, true, add)
	}
}

// wordMask has a bit for each of the first 64 bytes that is an ASCII letter, digit
// or underscore, or is not ASCII.
func wordMask(text []byte) (mask uint64) {
	const each = 0x0101010101010101
	var padded [64]byte
	block := &padded
	if len(text) >= len(padded) {
		block = (*[64]byte)(text)
	} else {
		copy(padded[:], text)
	}
	for at := 0; at < 64; at += 8 {
		// Adding 128−n to a byte below 128 sets its top bit if it is at least n.
		x := binary.LittleEndian.Uint64(block[at:])
		low := x & (0x7f * each)
		lower := low | ' '*each
		digits := (low + (128-'0')*each) &^ (low + (127-'9')*each)
		letters := (lower + (128-'a')*each) &^ (lower + (127-'z')*each)
		underscores := ^((low ^ '_'*each) + 0x7f*each)
		tops := (x | digits | letters | underscores) & (0x80 * each)
		mask = mask>>8 | tops*0x0002040810204081&(0xff<<56)
	}
	return mask
}

// Finish returns the sieve, and empties the builder.
func (b *Builder) Finish() Sieve {
	s := make(Sieve, (len(b.hashes)*bitsPerHash+7)/8)
	for _, hash := range b.hashes {
		for i := range uint64(probes) {
			at, bit := s.place(hash, i)
			s[at] |= bit
		}
	}
	b.Reset()
	return s
}
