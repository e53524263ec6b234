package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zlib"
)

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func payloadBody(inflatedSize uint64, compressed []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64([]byte{2, 1, 0, 3, 9, 0xfe}, inflatedSize), []byte{0}, compressed)
}

type reader interface{ Next(*Event) error }

// eachReader gives test a Dump and a File whose next events are event and a small one.
func eachReader(t *testing.T, event func(uint64) []byte, test func(*testing.T, reader)) {
	start, data := len(fileOf()), fileOf(event, logged(XIDEvent, nil))
	t.Run("dump", func(t *testing.T) {
		last := len(data) - headerSize - checksumSize
		d := dumpOf(opening("b.000001", uint64(start), false), packets(data[start:last]), packets(data[last:]))
		must(0, errors.Join(d.Next(new(Event)), d.Next(new(Event))))
		test(t, d)
	})
	t.Run("file", func(t *testing.T) {
		f := must(OpenFile(written(t, filepath.Join(t.TempDir(), "b.000001"), data)))
		defer f.Close()
		must(0, f.Next(new(Event)))
		test(t, f)
	})
	runtime.KeepAlive(data)
}

func TestALargeRowIsAllocatedOnceAndReleased(t *testing.T) {
	const size = 24 << 20
	row := bytes.Repeat([]byte("row"), size/3)
	inner := rawEvent(WriteRowsV1Event, 0, 0, row, false)
	maria := bytes.NewBuffer(binary.BigEndian.AppendUint32(append(make([]byte, 8), 1, 1, 0x84), size))
	w := zlib.NewWriter(maria)
	must(w.Write(row))
	must(0, w.Close())
	for name, event := range map[string]func(uint64) []byte{
		"plain":   logged(WriteRowsV1Event, row),
		"payload": logged(PayloadEvent, payloadBody(uint64(len(inner)), zstded(inner))),
		"MariaDB": logged(firstCompressedEvent+1, maria.Bytes()),
	} {
		eachReader(t, event, func(t *testing.T, r reader) {
			var e Event
			var inflater Inflater
			whole, before := false, liveHeap()
			look := func(e *Event) error { whole = e.Type == WriteRowsV1Event && bytes.HasSuffix(e.Body, row); return nil }
			allocated := allocatedBy(func() {
				if must(0, r.Next(&e)); e.Type == PayloadEvent {
					must(0, inflater.Each(&e, look))
				} else {
					_ = look(&e)
				}
			})
			must(0, r.Next(&e))
			const window = 6 << 20
			if kept := liveHeap() - before; !whole || allocated > size*5/4+window || kept > window+largestKept {
				t.Errorf("%s: whole is %t, and %d bytes took %d and left %d", name, whole, size, allocated, kept)
			}
			runtime.KeepAlive([]any{r, &inflater, &e})
		})
	}
}

func TestAStatedSizeCostsNoMemory(t *testing.T) {
	const stated = 3 << 30
	liar := func(offset uint64) []byte {
		raw := rawEvent(WriteRowsEvent, 0, offset+stated, make([]byte, 2*bufferSize), true)
		binary.LittleEndian.PutUint32(raw[9:], stated)
		return raw
	}
	check := func(t *testing.T, read func() error) {
		var err error
		if allocated := allocatedBy(func() { err = read() }); err == nil || errors.Is(err, io.EOF) || allocated > 8<<20 {
			t.Errorf("allocated %d bytes, and got %v", allocated, err)
		}
	}
	for _, event := range []func(uint64) []byte{liar, logged(firstCompressedEvent+1, append(make([]byte, 9), "\x84\xff\xff\xff\xff\x78\x9c\x03\x00\x00\x00\x00\x01"...))} {
		eachReader(t, event, func(t *testing.T, r reader) { check(t, func() error { return r.Next(new(Event)) }) })
	}
	path := written(t, filepath.Join(t.TempDir(), "b.000001.gz"), gzipped(fileOf(liar)))
	check(t, func() error { return visitFile(path, FirstOffset, func(*Event) {}) })
	payload := &Event{Body: payloadBody(stated, zstded(liar(0)))}
	check(t, func() error { return new(Inflater).Each(payload, nil) })
}

func TestALargePayloadGoesThroughTheDisk(t *testing.T) {
	const rows, rowSize = 3000, 8000
	var inner []byte
	noise, row := rand.NewChaCha8([32]byte{}), make([]byte, rowSize)
	for range rows {
		must(noise.Read(row))
		inner = append(inner, rawEvent(WriteRowsEvent, 0, 0, row, false)...)
	}
	event, folder := logged(PayloadEvent, payloadBody(uint64(len(inner)), zstded(inner))), t.TempDir()
	t.Setenv("TMPDIR", folder)
	eachReader(t, event, func(t *testing.T, r reader) {
		var e Event
		same := 0
		allocated := allocatedBy(func() {
			must(0, r.Next(&e))
			must(0, new(Inflater).Each(&e, func(e *Event) error {
				if bytes.Equal(e.Body, inner[same*(headerSize+rowSize)+headerSize:][:rowSize]) {
					same++
				}
				return nil
			}))
		})
		raw := event(e.Offset)
		if named := must(filepath.Glob(folder + "/tidemark*")); !e.Spooled() || same != rows || allocated > rows*rowSize/3 || len(named) > 0 ||
			e.Checksum != binary.LittleEndian.Uint32(raw[len(raw)-checksumSize:]) {
			t.Errorf("read %d rows with %d bytes of memory, leaving %q", same, allocated, named)
		}
		spooled := e.spooled
		if err := r.Next(&e); err != nil || e.Type != XIDEvent || e.Spooled() {
			t.Errorf("then came type %d and %v", e.Type, err)
		}
		if _, err := spooled.ReadAt(row, 0); !errors.Is(err, os.ErrClosed) {
			t.Errorf("the spool is still open: %v", err)
		}
	})
	flipped := func(offset uint64) []byte { raw := event(offset); raw[len(raw)/2] ^= 1; return raw }
	eachReader(t, flipped, func(t *testing.T, r reader) {
		if err := r.Next(new(Event)); !errors.As(err, new(DamageError)) || !strings.Contains(err.Error(), "checksum") {
			t.Errorf("a flipped bit gave %v", err)
		}
	})
	eachReader(t, event, func(t *testing.T, r reader) {
		t.Setenv("TMPDIR", filepath.Join(folder, "absent"))
		if err := r.Next(new(Event)); err == nil || errors.As(err, new(DamageError)) || !strings.Contains(err.Error(), "TMPDIR") {
			t.Errorf("without a disk: %v", err)
		}
	})
}

func TestAPayloadMayInflatePast4GiB(t *testing.T) {
	const rows = 4200
	row := rawEvent(WriteRowsEvent, 0, 0, make([]byte, 1<<20), false)
	payload := &Event{Size: 1 << 20, Body: payloadBody(rows*uint64(len(row)), bytes.Repeat(zstded(row), rows))}
	var read, shares uint64
	allocated := allocatedBy(func() {
		must(0, new(Inflater).Each(payload, func(e *Event) error { read, shares = read+1, shares+e.Size; return nil }))
	})
	if read != rows || shares != payload.Size || allocated > 16<<20 {
		t.Errorf("read %d rows that share %d bytes, with %d bytes of memory", read, shares, allocated)
	}
}

func TestAPayloadThatMisstatesItsSizeIsRefused(t *testing.T) {
	event := rawEvent(XIDEvent, 0, 0, make([]byte, 8), false)
	for _, stated := range []int{0, len(event), 2*len(event) - 1, 2*len(event) + 1} {
		visits := 0
		err := new(Inflater).Each(&Event{Body: payloadBody(uint64(stated), zstded(slices.Repeat(event, 2)))}, func(*Event) error { visits++; return nil })
		if err == nil || endedEarly(err) || stated == len(event) && visits > 0 {
			t.Errorf("stating %d bytes gave %d events and %v", stated, visits, err)
		}
	}
}
