package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// Place is how far a log has been read.
type Place struct {
	mysql.Position
	// Created is when the file was, in seconds since 1970.
	Created uint32
}

// framer checks whole events and follows their place. It counts offsets itself,
// as those in the headers wrap at 4 GiB.
type framer struct {
	place     Place
	checksums bool
	// next is the file that is about to begin, and announced the one that the
	// file before said would.
	next      mysql.Position
	announced string
}

func (f *framer) frame(e *Event, raw []byte) error {
	if len(raw) < headerSize {
		return errTruncated
	}
	end := e.readHeader(raw)
	if e.Size != uint64(len(raw)) {
		return fmt.Errorf("an event of %d bytes says that it has %d", len(raw), e.Size)
	}
	if e.Type == FormatEvent {
		return f.beginFile(e, raw, end)
	}
	if err := f.verify(e, raw); err != nil {
		return err
	}
	e.Offset = f.place.Offset
	switch e.Type {
	case HeartbeatEvent, HeartbeatV2Event:
		return nil
	case RotateEvent:
		c := cursor{rest: e.Body}
		offset := c.fixed(8)
		if e.Flags&flagArtificial != 0 {
			f.next = mysql.Position{File: string(c.rest), Offset: offset}
			return c.err()
		}
		f.announced = string(c.rest)
	}
	return f.advance(e, end)
}

func (f *framer) verify(e *Event, raw []byte) error {
	covered := raw
	if f.checksums {
		if len(raw) < headerSize+checksumSize {
			return errTruncated
		}
		covered = raw[:len(raw)-checksumSize]
	}
	e.Body, e.Checksum = covered[headerSize:], crc32.ChecksumIEEE(covered)
	if f.checksums && e.Checksum != binary.LittleEndian.Uint32(raw[len(covered):]) {
		return errors.New("an event's checksum is wrong")
	}
	return nil
}

func (f *framer) advance(e *Event, end uint32) error {
	if uint32(f.place.Offset+e.Size) != end {
		return fmt.Errorf("an event of %d bytes says that it ends at %d, so events are missing", e.Size, end)
	}
	f.place.Offset += e.Size
	return nil
}

func (f *framer) beginFile(e *Event, raw []byte, end uint32) error {
	const algorithmCRC32 = 1
	if len(raw) <= headerSize+checksumSize {
		return errTruncated
	}
	f.checksums = raw[len(raw)-checksumSize-1] == algorithmCRC32
	raw = slices.Clone(raw)
	raw[17] &^= flagInUse // set after the checksum is taken
	if err := f.verify(e, raw); err != nil {
		return err
	}
	if f.place.File != "" && (f.next.FileNumber() <= f.place.FileNumber() || f.announced != "" && f.announced != f.next.File) {
		return fmt.Errorf("the server continues with %s, which does not follow this file: files were removed, or their numbers reused", f.next.File)
	}
	f.place, f.announced = Place{f.next, e.Timestamp}, ""
	e.Offset = f.place.Offset
	if end == 0 { // sent for its information, as reading begins further on
		return nil
	}
	return f.advance(e, end)
}
