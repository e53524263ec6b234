package importing_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// logger is a server whose log tests take turns to write.
type logger struct {
	*testbed.MySQL
	turn sync.Mutex
}

// logFile is a copy of a binlog.
type logFile struct {
	name string
	data []byte
}

// record returns a closed file for each script.
func (l *logger) record(t *testing.T, scripts ...string) (files []logFile) {
	t.Helper()
	l.alone(t, func() {
		for _, script := range scripts {
			l.exec(t, script)
			files = append(files, l.rotate(t))
		}
	})
	return files
}

// alone runs write in a new file, while no other test writes.
func (l *logger) alone(t *testing.T, write func()) {
	t.Helper()
	l.turn.Lock()
	defer l.turn.Unlock()
	l.exec(t, "FLUSH LOCAL BINARY LOGS")
	write()
}

func (l *logger) exec(t *testing.T, script string) {
	t.Helper()
	if script != "" {
		_, err := l.DB.ExecContext(t.Context(), script)
		must(t, err)
	}
}

// current copies the file being written.
func (l *logger) current(t *testing.T) logFile {
	t.Helper()
	end, err := l.LogEnd(t.Context())
	must(t, err)
	return readLog(t, l.BinlogPath(end.File))
}

// rotate closes the file being written, and copies it.
func (l *logger) rotate(t *testing.T) logFile {
	t.Helper()
	end, err := l.LogEnd(t.Context())
	must(t, err)
	l.exec(t, "FLUSH LOCAL BINARY LOGS")
	return readLog(t, l.BinlogPath(end.File))
}

func (l *logger) selectAll(t *testing.T, database string) map[string][]oracle.Row {
	t.Helper()
	tables, err := oracle.Select(t.Context(), l.DB, database)
	must(t, err)
	return tables
}

func readLog(t *testing.T, path string) logFile {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return logFile{filepath.Base(path), data}
}

// as gives the file another name, and compresses it if that says so.
func (f logFile) as(t *testing.T, name string) logFile {
	t.Helper()
	switch {
	case strings.HasSuffix(name, ".gz"):
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(f.data)
		must(t, err)
		must(t, w.Close())
		f.data = packed.Bytes()
	case strings.HasSuffix(name, ".zst"):
		w, err := zstd.NewWriter(nil)
		must(t, err)
		f.data = w.EncodeAll(f.data, nil)
	}
	return logFile{name, f.data}
}

func (f logFile) cut(length int) logFile { return logFile{f.name, f.data[:length]} }

// folder writes files to a new folder.
func folder(t *testing.T, files ...logFile) string {
	t.Helper()
	dir := t.TempDir()
	for _, f := range files {
		must(t, os.WriteFile(filepath.Join(dir, f.name), f.data, 0o600))
	}
	return dir
}
