// Package codemap is the stored form of a character set's mapping to Unicode.
// The generator writes it from MySQL's answers, and package charset reads it.
package codemap

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Kind says how faithfully a code converts.
type Kind uint8

// The kinds of code. The numbers are stored.
const (
	// Reversible codes come back unchanged from Unicode.
	Reversible Kind = iota
	// OneWay codes share their character with another code.
	OneWay
	// Unmapped codes are well formed, but have no character.
	Unmapped
)

// Run is a stretch of consecutive codes. Unless they are Unmapped, their
// characters are consecutive too.
type Run struct {
	First uint32 // the Number of the first code
	Count uint32
	Rune  rune
	Kind  Kind
}

// Map lists every well-formed code of a character set in rising order.
type Map []Run

// firstOfFourBytes is above every code of three bytes.
const firstOfFourBytes = 1 << 24

// Number orders codes. Only GB 18030 has codes of four bytes; they are counted
// in its mixed radix, which turns the supplementary planes into a single run.
// The result is false for four bytes that do not have that form.
func Number(code []byte) (uint32, bool) {
	var number uint32
	if len(code) < 4 {
		for _, b := range code {
			number = number<<8 | uint32(b)
		}
		return number, true
	}
	for i := 0; i < 4; i += 2 {
		lead, digit := code[i]-0x81, code[i+1]-'0'
		if lead >= 126 || digit >= 10 {
			return 0, false
		}
		number = (number*126+uint32(lead))*10 + uint32(digit)
	}
	return firstOfFourBytes + number, true
}

// Add appends a code, which must be above all those before it.
func (m *Map) Add(number uint32, r rune, kind Kind) {
	if n := len(*m); n > 0 {
		last := &(*m)[n-1]
		if last.Kind == kind && last.First+last.Count == number && last.At(number) == r {
			last.Count++
			return
		}
	}
	*m = append(*m, Run{First: number, Count: 1, Rune: r, Kind: kind})
}

// At returns the character of one of the run's codes.
func (r Run) At(number uint32) rune {
	if r.Kind == Unmapped {
		return r.Rune
	}
	return r.Rune + rune(number-r.First)
}

// Encode returns the map compressed. Each run is stored as its distance from
// the one before, since small numbers compress best.
func (m Map) Encode() ([]byte, error) {
	var plain []byte
	var previous Run
	for _, run := range m {
		plain = binary.AppendVarint(plain, int64(run.First-previous.First-previous.Count))
		plain = binary.AppendVarint(plain, int64(run.Count)<<2|int64(run.Kind))
		plain = binary.AppendVarint(plain, int64(run.Rune-previous.Rune))
		previous = run
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(plain)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, fmt.Errorf("compress a code map: %w", err)
	}
	return packed.Bytes(), nil
}

// Decode reads what Encode returns.
func Decode(packed []byte) (Map, error) {
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("open a code map: %w", err)
	}
	r := bufio.NewReader(plain)
	var m Map
	var run Run
	for {
		var fields [3]int64
		for i := range fields {
			fields[i], err = binary.ReadVarint(r)
			if i == 0 && errors.Is(err, io.EOF) {
				return m, nil
			}
			if err != nil {
				return nil, fmt.Errorf("read a code map: %w", err)
			}
		}
		run = Run{
			First: run.First + run.Count + uint32(fields[0]),
			Count: uint32(fields[1] >> 2),
			Kind:  Kind(fields[1] & 3),
			Rune:  run.Rune + rune(fields[2]),
		}
		m = append(m, run)
	}
}
