package binlog

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const magic, encryptedMagic = "\xfebin", "\xfdbin"

// content is what a file holds, once decompressed. Its first error is its last.
type content struct {
	disk       countedFile
	size       int64
	regular    bool
	compressed bool
	in         io.Reader
	zstd       *zstd.Decoder
	err        error
}

type countedFile struct {
	file *os.File
	read atomic.Int64
}

func (f *countedFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	f.read.Add(int64(n))
	return n, err
}

func openContent(path string) (*content, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	c := &content{disk: countedFile{file: file}}
	if info, err := file.Stat(); err == nil {
		c.size, c.regular = info.Size(), info.Mode().IsRegular()
	}
	in := bufio.NewReaderSize(&c.disk, 64<<10)
	start, _ := in.Peek(4) // a failure comes again with the first read
	switch c.in = in; {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		c.compressed = true
		c.in, c.err = gzip.NewReader(in)
	// The second is a frame to skip, with which pzstd begins.
	case string(start) == "\x28\xb5\x2f\xfd", len(start) == 4 && start[0]>>4 == 5 && string(start[1:]) == "\x2a\x4d\x18":
		c.compressed = true
		c.zstd, c.err = zstd.NewReader(in, zstd.WithDecoderMaxWindow(largestWindow))
		c.in = c.zstd
	}
	return c, nil
}

func (c *content) Read(p []byte) (n int, err error) {
	if c.err == nil {
		n, c.err = c.in.Read(p)
	}
	return n, c.err
}

func (c *content) seekable() bool { return c.regular && !c.compressed }

// mayReach reports false if the content is known to end before offset.
func (c *content) mayReach(offset uint64) bool {
	if !c.seekable() || offset <= uint64(c.size) {
		return true
	}
	info, err := c.disk.file.Stat() // it may have grown
	return err != nil || offset <= uint64(info.Size())
}

func (c *content) seek(offset uint64) error {
	if !c.mayReach(offset) {
		c.err = io.ErrUnexpectedEOF
		return c.err
	}
	c.in = &c.disk
	c.disk.read.Store(int64(offset))
	_, c.err = c.disk.file.Seek(int64(offset), io.SeekStart)
	return c.err
}

func (c *content) close() error {
	if c.zstd != nil {
		c.zstd.Close()
	}
	return c.disk.file.Close()
}

// lookalikes are what is found beside binlogs, by how it begins.
var lookalikes = []struct {
	start   *regexp.Regexp
	problem string
}{
	{regexp.MustCompile(`^$`), "it is empty"},
	{regexp.MustCompile(`PSEUDO_(SLAVE|REPLICA)_MODE|(?m)^# at \d+\r?$`), "it is the text that mysqlbinlog prints: use the file that it was printed from, or fetch that with mysqlbinlog --read-from-remote-server --raw"},
	{regexp.MustCompile(`^[^\x00\n]+\.\d{6,}\r?(\n|$)`), "it is the index of a server's logs: use the files that it lists"},
	{regexp.MustCompile(`^[^\x00]{1,100}\x00(?s:.*)ustar`), "it is a tar archive: unpack it first"},
	{regexp.MustCompile(`^(PK\x03\x04|BZh\d|.7zXZ\x00|\x04"M\x18)`), "it is compressed, and not with gzip or zstd: unpack it first"},
}

// tooOld matches the servers whose logs have neither checksums nor GTID events.
var tooOld = regexp.MustCompile(`^5\.[0-5]\.\d`)

// recognise says what is wrong with a file that begins with start, if it is no readable binlog.
func recognise(path string, start []byte) error {
	switch {
	case bytes.HasPrefix(start, []byte(encryptedMagic)):
		return encrypted(path, "mysqlbinlog")
	case bytes.HasPrefix(start, []byte(magic)):
		if version := serverVersion(start[len(magic):]); tooOld.MatchString(version) {
			return fmt.Errorf("%s was written by version %q, which is too old: MySQL 5.7 and MariaDB 10 are the oldest that can be read", path, version)
		}
		return nil
	}
	for _, l := range lookalikes {
		if l.start.Match(start) {
			return notBinlog(path, l.problem)
		}
	}
	return notBinlog(path, "the bytes at offset 0 are not those that one begins with")
}

func notBinlog(path, problem string) error {
	return fmt.Errorf("%s is %w: %s", path, ErrNotBinlog, problem)
}

func encrypted(path, tool string) error {
	return fmt.Errorf("%s is %w, and only its server has the key: get a readable copy from that server, in another folder, with "+
		"%s --read-from-remote-server --raw --host=HOST --user=USER --password %s", path, ErrEncrypted, tool, logName(path))
}

// logName returns what the server called the file at path.
func logName(path string) string {
	name := filepath.Base(path)
	if extension := filepath.Ext(name); extension == ".gz" || extension == ".zst" || extension == ".zstd" {
		return name[:len(name)-len(extension)]
	}
	return name
}
