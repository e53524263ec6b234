package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Real servers wrote these, in services/e2e/decoding with -samples.
var samples = []string{"testdata/8.4.000002", "testdata/mariadb.000002"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func written(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))
	must(0, w.Close())
	return b.Bytes()
}

var zstdEncoder = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest)))

func zstded(data []byte) []byte { return zstdEncoder.EncodeAll(data, nil) }

// fileOf returns a file that begins as the first sample does, and ends with events made by add.
func fileOf(add ...func(offset uint64) []byte) []byte {
	file := must(os.ReadFile(samples[0]))
	file = file[:FirstOffset+binary.LittleEndian.Uint32(file[FirstOffset+9:])]
	for _, event := range add {
		file = append(file, event(uint64(len(file)))...)
	}
	return file
}

func logged(kind EventType, body []byte) func(uint64) []byte {
	return func(offset uint64) []byte {
		return rawEvent(kind, 0, offset+headerSize+checksumSize+uint64(len(body)), body, true)
	}
}

// visitFile returns nil at a clean end.
func visitFile(path string, from uint64, visit func(*Event)) error {
	f, err := OpenFile(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var e Event
	for err = f.SkipTo(from); err == nil; {
		if err = f.Next(&e); err == nil {
			visit(&e)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readFile passes the events through AppendTo and ReadFrom to keep them.
func readFile(path string, from uint64) (events []Event, err error) {
	var held []byte
	err = visitFile(path, from, func(e *Event) { held = e.AppendTo(held) })
	for len(held) > 0 {
		var e Event
		held = e.ReadFrom(held)
		events = append(events, e)
	}
	return events, err
}

func TestHeldEventsComeBackTheSame(t *testing.T) {
	want := Event{Type: 1, Timestamp: 2, ServerID: 3, Flags: 4, Offset: 5 << 32, Size: 6, Checksum: 7, Body: []byte("body")}
	var got Event
	if rest := got.ReadFrom(append(want.AppendTo(nil), "rest"...)); !reflect.DeepEqual(got, want) || string(rest) != "rest" {
		t.Errorf("got %+v and %q", got, rest)
	}
}

func TestCompressedFilesReadAsPlainOnes(t *testing.T) {
	for _, sample := range samples {
		data, want := must(os.ReadFile(sample)), must(readFile(sample, FirstOffset))
		for name, packed := range map[string][]byte{
			"b.1000000":     data,
			"b.1000000.gz":  append(gzipped(data[:300]), gzipped(data[300:])...),
			"b.1000000.zst": slices.Concat([]byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), zstded(data[:300]), zstded(data[300:])),
			"misnamed":      zstded(data),
		} {
			path := written(t, filepath.Join(t.TempDir(), name), packed)
			for _, i := range []int{0, 1, 5} {
				if got, err := readFile(path, want[i].Offset); err != nil || !reflect.DeepEqual(got, want[i:]) {
					t.Errorf("%s from event %d: read %d events of %d: %v", name, i, len(got), len(want)-i, err)
				}
			}
			if _, err := readFile(path, uint64(len(data))+1); !errors.Is(err, ErrCut) {
				t.Errorf("%s beyond its end: %v", name, err)
			}
			f := must(OpenFile(path))
			place, maria := *f.Place(), strings.Contains(sample, "maria")
			for range want {
				must(0, f.Next(new(Event)))
			}
			read, total := f.Progress()
			if name != "misnamed" && place.File != "b.1000000" || place.Offset != FirstOffset || place.Created != want[0].Timestamp || place.MariaDB != maria ||
				read != total || total != int64(len(packed)) || f.InUse() || f.SkipTo(FirstOffset) == nil || f.Close() != nil {
				t.Errorf("%s began at %+v, and %d bytes of %d were read", name, place, read, total)
			}
		}
	}
}

// MySQL 5.7.20 wrote this file, and these are the GTIDs and times that its mysqlbinlog prints.
func TestAFileOfMySQL57(t *testing.T) {
	var got []string
	err := visitFile("testdata/5.7.000002", FirstOffset, func(e *Event) {
		var commit Commit
		if e.Type == PreviousGTIDsEvent {
			got = append(got, must(PreviousGTIDs(e)).String())
		} else if e.Type == GTIDEvent && commit.Parse(e) == nil && commit.Coarse {
			got = append(got, fmt.Sprint(commit.GTID, int64(commit.Original)/1e6))
		}
	})
	if want := []string{someUUID + ":1-2", someUUID + ":3 1500000000"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q: %v", got, want, err)
	}
}

// eventAround returns the index of the event that holds a byte.
func eventAround(events []Event, offset int) int {
	return slices.IndexFunc(events, func(e Event) bool { return e.Offset+e.Size > uint64(offset) })
}

func TestEveryCutIsFound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "b.000001")
	for _, sample := range samples {
		data, events := must(os.ReadFile(sample)), must(readFile(sample, FirstOffset))
		for size := 1; size < len(data); size++ {
			i := eventAround(events, size)
			got, err := readFile(written(t, path, data[:size]), FirstOffset)
			damage, _ := errors.AsType[DamageError](err)
			between := i > 0 && events[i].Offset == uint64(size)
			if len(got) != i || between != (err == nil) ||
				!between && (!errors.Is(err, ErrCut) || damage.File != path || size >= FirstOffset && damage.Offset != events[i].Offset) {
				t.Fatalf("%s cut to %d bytes gave %d events and %v", sample, size, len(got), err)
			}
		}
		for _, packed := range [][]byte{gzipped(data), zstded(data)} {
			for size := 4; size < len(packed); size += 3 {
				if _, err := readFile(written(t, path, packed[:size]), FirstOffset); !errors.Is(err, ErrCut) {
					t.Fatalf("%s compressed as %x and cut to %d bytes gave %v", sample, packed[:2], size, err)
				}
			}
		}
	}
}

func TestEveryFlippedBitIsFound(t *testing.T) {
	const inUseBit = (FirstOffset + 17) * 8
	for _, sample := range samples {
		data, events := must(os.ReadFile(sample)), must(readFile(sample, FirstOffset))
		path := written(t, filepath.Join(t.TempDir(), "b.000001"), data)
		file := must(os.OpenFile(path, os.O_WRONLY, 0))
		defer file.Close()
		for bit := range len(data) * 8 {
			at, read := bit/8, 0
			must(file.WriteAt([]byte{data[at] ^ 1<<(bit%8)}, int64(at)))
			err := visitFile(path, FirstOffset, func(*Event) { read++ })
			i := eventAround(events, at)
			found := err != nil && read == i && strings.Contains(err.Error(), fmt.Sprintf("%s is damaged at offset %d:", path, events[i].Offset))
			if at < FirstOffset {
				found = errors.Is(err, ErrNotBinlog)
			} else if bit == inUseBit {
				f := must(OpenFile(path))
				found = err == nil && f.InUse() && f.Close() == nil
			}
			if !found {
				t.Fatalf("%s with bit %d of byte %d flipped gave %d events and %v", sample, bit%8, at, read, err)
			}
			must(file.WriteAt(data[at:at+1], int64(at)))
		}
	}
}

func TestOtherFilesAreNamedForWhatTheyAre(t *testing.T) {
	format := fileOf()[FirstOffset+headerSize:]
	format = format[:len(format)-checksumSize]
	end := uint64(len(fileOf()))
	old := bytes.Replace(fileOf(), []byte("8.4."), []byte("5.5."), 1)
	for _, c := range []struct {
		data, says string
		is         error
	}{
		{"", "empty", ErrNotBinlog},
		{string(gzipped(nil)), "empty", ErrNotBinlog},
		{"./binlog.000001\n./binlog.000002\n", "index", ErrNotBinlog},
		{"# The proper term is pseudo_replica_mode\n/*!50530 SET @@SESSION.PSEUDO_SLAVE_MODE=1*/;\n", "text that mysqlbinlog prints", ErrNotBinlog},
		{string(gzipped([]byte("binlog.000001" + strings.Repeat("\x00", 244) + "ustar"))), "tar archive", ErrNotBinlog},
		{"\xfd7zXZ\x00", "not with gzip or zstd", ErrNotBinlog},
		{"CREATE TABLE t", "offset 0", ErrNotBinlog},
		{magic + string(rawEvent(FormatEvent, flagRelayLog, end, format, true)), "relay log", ErrNotBinlog},
		{magic + string(rawEvent(FormatEvent, 0, 0, format, true)), "--start-position", ErrNotBinlog},
		{string(old), "too old", nil},
		{"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", "--long=31", nil},
		{string(zstded([]byte(encryptedMagic + "\x01"))), "mysqlbinlog --read-from-remote-server --raw", ErrEncrypted},
		{string(fileOf(logged(MariaEncryptionEvent, make([]byte, 17)))), "mariadb-binlog --read-from-remote-server --raw", ErrEncrypted},
	} {
		_, err := OpenFile(written(t, filepath.Join(t.TempDir(), "b.000001"), []byte(c.data)))
		if err == nil || c.is != nil && !errors.Is(err, c.is) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("want %q, got %v", c.says, err)
		}
	}
	if _, err := OpenFile(t.TempDir()); err == nil || errors.As(err, new(DamageError)) {
		t.Errorf("a folder gave %v", err)
	}
}

func TestFileOffsetsPass4GiB(t *testing.T) {
	const far = 1<<32 - 30
	path := written(t, filepath.Join(t.TempDir(), "b.000001"), fileOf())
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer file.Close()
	event := logged(XIDEvent, make([]byte, 7)) // the first ends where the header says 0
	must(file.WriteAt(slices.Concat(event(far), event(far+30), event(far+60)), far))
	if events, err := readFile(path, far); err != nil || len(events) != 3 || events[2].Offset != far+60 {
		t.Errorf("read %+v: %v", events, err)
	}
}

func TestOnlyMariaDBMayLeaveOutAnEventsEnd(t *testing.T) {
	for _, sample := range samples {
		data := append(must(os.ReadFile(sample)), rawEvent(XIDEvent, 0, 0, make([]byte, 8), true)...)
		_, err := readFile(written(t, filepath.Join(t.TempDir(), "b.000001"), data), FirstOffset)
		if (err == nil) != strings.Contains(sample, "maria") {
			t.Errorf("%s: %v", sample, err)
		}
	}
}

// parseAll gives an event to every parser, whatever its type.
func parseAll(e *Event, inflater *Inflater) {
	_, _, _ = XAPrepare(e)
	_, _, _ = new(Commit).Parse(e), RowsQuery(e), NextFile(e)
	_ = inflater.Each(e, func(*Event) error { return nil })
}

func FuzzFile(f *testing.F) {
	for _, sample := range samples {
		data := must(os.ReadFile(sample))
		f.Add(data)
		f.Add(gzipped(data))
		f.Add(zstded(data))
	}
	f.Add(append([]byte(magic), rawEvent(FormatEvent, 0, 28, make([]byte, 5), false)...)) // no checksums hide what follows
	path := filepath.Join(f.TempDir(), "b.000001")
	var inflater Inflater
	f.Fuzz(func(t *testing.T, data []byte) {
		offset := uint64(FirstOffset)
		err := visitFile(written(t, path, data), offset, func(e *Event) {
			if parseAll(e, &inflater); e.Offset != offset {
				t.Fatalf("the event after %d begins at %d", offset, e.Offset)
			}
			offset += e.Size
		})
		if damage, ok := errors.AsType[DamageError](err); ok && damage.Offset != offset && offset != FirstOffset {
			t.Fatalf("after %d: %v", offset, err)
		}
	})
}

// FuzzEvent reaches the parsers with no checksum in the way.
func FuzzEvent(f *testing.F) {
	for _, sample := range samples {
		data := must(os.ReadFile(sample))
		for _, e := range must(readFile(sample, FirstOffset)) {
			f.Add(data[e.Offset+4], data[e.Offset+headerSize:e.Offset+e.Size-checksumSize])
		}
	}
	var reader framer
	var inflater Inflater
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		var e Event
		reader.place, reader.checksums = Place{}, false
		if err := reader.frame(&e, rawEvent(EventType(kind), 0, uint64(headerSize+len(body)), body, false)); err != nil {
			if !errors.As(err, new(DamageError)) || endedEarly(err) {
				t.Fatalf("%#v is no damage", err)
			}
			return
		}
		parseAll(&e, &inflater)
		if set, err := PreviousGTIDs(&e); err == nil {
			checkRoundTrip(t, set)
		}
	})
}

func BenchmarkFile(b *testing.B) {
	var transaction []func(uint64) []byte
	for _, size := range []int{56, 52, 50, 400, 50, 200, 8} {
		transaction = append(transaction, logged(XIDEvent, make([]byte, size)))
	}
	data := fileOf(slices.Repeat(transaction, 30_000)...)
	path := written(b, filepath.Join(b.TempDir(), "b.000001"), data)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		must(0, visitFile(path, FirstOffset, func(*Event) {}))
	}
}
