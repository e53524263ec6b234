// Package importer reads binlog files straight into ClickHouse's history. Each
// file is an epoch, so a change has one identity however often it is imported.
package importer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
)

// mergeDelay spares a short import the merges, which take a third of its CPU and
// are abandoned when its server ends. A long one needs them, to bound its parts.
const mergeDelay = 10 * time.Second

// Config says what to read and where to write.
type Config struct {
	ingest.FilesConfig
	ClickHouse clickhouse.Config
	// OwnServer says that ClickHouse ends with this process.
	OwnServer bool
	// SkipOverlap leaves out the changes that history has, instead of refusing their file.
	SkipOverlap bool
	// OnProgress is told, often, of the file in hand and of the bytes on disk read of all.
	OnProgress func(file string, read, total int64)
	// OnFile is told of each file when it is done.
	OnFile func(FileReport)
}

// What became of a file.
const (
	Imported  = "imported"
	Continued = "continued"
	Unchanged = "unchanged"
	Empty     = "empty"
	Later     = "later"
)

// FileReport says what history has of a file.
type FileReport struct {
	Path   string `json:"path"`
	Status string `json:"status"`
	Epoch  uint64 `json:"epoch,omitempty"`
	// Changes is how many history has, and Added how many of those are new.
	Changes uint64 `json:"changes"`
	Added   uint64 `json:"added"`
	// Skipped is how many were left out because another epoch has them.
	Skipped   uint64    `json:"skipped,omitempty"`
	Position  uint64    `json:"position,omitempty"`
	GTIDs     string    `json:"gtids,omitempty"`
	FirstTime time.Time `json:"first_time,omitzero"`
	LastTime  time.Time `json:"last_time,omitzero"`
	Warnings  []string  `json:"warnings,omitempty"`
}

// Run imports the files in order, and stops at the first that fails.
func Run(ctx context.Context, cfg Config) error {
	store, err := history.Open(ctx, cfg.ClickHouse)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.Migrate(ctx); err != nil || len(cfg.Files) == 0 {
		return err
	}
	if err := refuseLiveName(ctx, cfg, store); err != nil {
		return err
	}
	if cfg.Precedent.Definitions, err = store.ProtectedDefinitions(ctx); err != nil {
		return err
	}
	if cfg.Precedent.Rules, err = store.ImportedColumnRules(ctx); err != nil {
		return err
	}
	files, err := plan(ctx, cfg, store)
	if err != nil {
		return err
	}
	if cfg.OwnServer {
		resume, err := store.DeferMerges(ctx, mergeDelay)
		if err != nil {
			return err
		}
		defer resume()
	}
	im := &importer{cfg: cfg, store: store}
	return im.run(ctx, files)
}

// LiveNameError refuses a name that capture uses.
type LiveNameError struct{ Name string }

func (e LiveNameError) Error() string {
	return fmt.Sprintf("%s is the name of a live source, and imported files need one of their own: give another --name", e.Name)
}

func refuseLiveName(ctx context.Context, cfg Config, store *history.Store) error {
	audited, err := journal.Open(ctx, cfg.ClickHouse)
	if err != nil {
		return err
	}
	defer audited.Close()
	names, err := audited.Sources(ctx)
	if err != nil {
		return err
	}
	live, err := store.IsLive(ctx, cfg.Name)
	if live || slices.Contains(names, cfg.Name) {
		return LiveNameError{cfg.Name}
	}
	return err
}

// importer is one run.
type importer struct {
	cfg     Config
	store   *history.Store
	reader  *ingest.Files
	workers *workers
	// read is the size of the files behind, and total that of all that are to be read.
	read, total int64
}

func (im *importer) run(ctx context.Context, files []*file) error {
	// Files up to the last with work are all read, for their DDL and XA transactions.
	toRead := len(files)
	for toRead > 0 && files[toRead-1].settled != "" {
		toRead--
	}
	if err := im.open(ctx, files[:toRead]); err != nil {
		return err
	}
	defer im.workers.close()
	for i, f := range files {
		var err error
		if i > 0 && f.settled != Later {
			f.warnOfMissing(files[i-1])
		}
		if f.settled == "" {
			err = im.importFile(ctx, i, f)
		} else if i < toRead {
			err = im.followFile(ctx, i, f)
		}
		if err != nil {
			for _, warning := range f.warnings { // a missing file may be the cause
				err = fmt.Errorf("%w\nOf %s: %s", err, f.Path, warning)
			}
			return err
		}
		im.read += f.Size
		im.cfg.OnFile(f.report())
	}
	return nil
}

func (im *importer) open(ctx context.Context, toRead []*file) (err error) {
	if im.workers = new(workers); len(toRead) == 0 {
		return nil
	}
	for _, f := range toRead {
		im.total += f.Size
	}
	if im.reader, err = ingest.OpenFiles(ctx, im.cfg.FilesConfig); err != nil {
		return err
	}
	im.workers, err = openWorkers(ctx, im.cfg.ClickHouse)
	return err
}
