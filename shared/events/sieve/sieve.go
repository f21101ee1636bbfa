// Package sieve tells, from a few bytes a row, that a row group cannot hold a word,
// a substring or a value. It may let a group through in vain, but never holds one
// back wrongly.
//
// A sieve is a Bloom filter over hashes of three kinds: of words, of the runs of
// four characters within words, and of whole values. The hashes are stored, so they
// must never change.
package sieve

import (
	"math/bits"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
)

const (
	// These let through about one group in 120 that lacks a hash.
	bitsPerHash = 10
	probes      = 7
)

// Sieve is the stored bits.
type Sieve []byte

// Size implements cache.Value.
func (s Sieve) Size() int { return cap(s) }

// Probe is the hashes that a row must have in order to match.
type Probe []uint64

// Passes reports whether the sieve may hold all of the probe.
func (s Sieve) Passes(p Probe) bool {
	for _, hash := range p {
		for i := range uint64(probes) {
			if at, bit := s.place(hash, i); len(s) == 0 || s[at]&bit == 0 {
				return false
			}
		}
	}
	return true
}

func (s Sieve) place(hash, probe uint64) (at uint64, bit byte) {
	n, _ := bits.Mul64(hash+probe*bits.RotateLeft64(hash, 32), uint64(len(s))*8)
	return n / 8, 1 << (n % 8)
}

// mix spreads bits, and gives distinct results for distinct inputs.
func mix(x uint64) uint64 {
	x *= 0x9e3779b97f4a7c15
	return (x ^ x>>32) * 0xd6e8feb86659fd93
}

func wordHash(word []byte) uint64 {
	if len(word) > 8 {
		return xxh3.Hash(word)
	}
	var packed uint64
	for i, c := range word {
		packed |= uint64(c) << (8 * i)
	}
	return mix(packed)
}

// eachGram calls visit with the hash of each run of four characters in a word, or
// in a part of one. An end of the word counts as a character. Case is ignored, and
// all digits are alike, or numbers and IDs would make most of the sieve.
func eachGram(part []byte, starts, ends bool, visit func(uint64)) {
	const edge, digit, allDigits, tag = ' ', '0', 0x0030003000300030, 0x5bd1e995 << 32
	var gram uint64
	push := func(r rune) {
		if gram = gram<<16 | uint64(uint16(r)|1>>min(uint16(r), 1)); gram>>48 != 0 && gram != allDigits {
			visit(mix(gram ^ tag))
		}
	}
	if starts {
		push(edge)
	}
	for i := 0; i < len(part); {
		r, size := rune(part[i]), 1
		switch {
		case r >= utf8.RuneSelf:
			r, size = utf8.DecodeRune(part[i:])
			r = unicode.ToLower(r)
		case r <= '9':
			r = digit
		default:
			r |= ' '
		}
		push(r)
		i += size
	}
	if ends {
		push(edge)
	}
}

// Text says how a row's text relates to a searched one.
type Text struct {
	// Starts and Ends say that the searched text does not begin, or end, inside a
	// word of the row's.
	Starts, Ends bool
	// AnyCase is for a search that ignores case.
	AnyCase bool
}

// Append appends what a text must have in order to hold the searched one.
func (t Text) Append(p Probe, searched []byte) Probe {
	for from, to := range words(searched) {
		starts, ends := t.Starts || from > 0, t.Ends || to < len(searched)
		if starts && ends && !t.AnyCase {
			p = append(p, wordHash(searched[from:to]))
		}
		eachGram(searched[from:to], starts, ends, func(hash uint64) { p = append(p, hash) })
	}
	return p
}

// Field returns the hash that stands for a field, by its name.
func Field(name string) uint64 { return xxh3.HashString(name) }

// Key returns the hash that stands for an attribute, wherever it is, and which is
// in the sieve if any row has the attribute.
func Key(name []byte) uint64 { return ^xxh3.Hash(name) }

// Value returns the hash of a field's or an attribute's text.
func Value(of uint64, text []byte) uint64 { return mix(of + xxh3.Hash(text)) }
