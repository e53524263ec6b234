package importer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// file is a binlog with what history has of it.
type file struct {
	ingest.FileHead
	record history.Import
	// settled is the status of a file that has nothing to add.
	settled string
	// had is how many of its changes history had before this run.
	had, skipped uint64
	warnings     []string
}

func (f *file) begins() change.Micros { return min(f.First.Original, f.First.Immediate) }

func (f *file) warn(format string, args ...any) {
	f.warnings = append(f.warnings, fmt.Sprintf(format, args...))
}

func (f *file) report() FileReport {
	r := &f.record
	report := FileReport{
		Path: f.Path, Status: f.settled, Epoch: r.Epoch, Changes: r.Changes, Added: r.Changes - f.had, Skipped: f.skipped,
		Position: r.Position, GTIDs: r.GTIDs, Warnings: f.warnings,
	}
	if r.Changes > 0 {
		report.FirstTime, report.LastTime = r.FirstTime, r.LastTime
	}
	switch {
	case f.settled != "":
	case f.had == 0:
		report.Status = Imported
	case report.Added > 0:
		report.Status = Continued
	default:
		report.Status = Unchanged
	}
	return report
}

// plan gives each file its epoch, and finds what is left to do. It writes nothing.
func plan(ctx context.Context, cfg Config, store *history.Store) ([]*file, error) {
	records, err := store.Imports(ctx, cfg.Name)
	if err != nil {
		return nil, err
	}
	known, taken := map[string]history.Import{}, map[uint64]bool{}
	for _, r := range records {
		known[r.Identity], taken[r.Epoch] = r, true
	}
	files := make([]*file, len(cfg.Files))
	var lastEpoch uint64
	for i, head := range cfg.Files {
		f := &file{FileHead: head}
		if files[i] = f; head.Empty {
			f.settled = Empty
			continue
		}
		identity := head.Identity()
		_, found := known[identity]
		if _, discreet := known[head.DiscreetIdentity()]; !found && (discreet || cfg.hasRules()) {
			identity = head.DiscreetIdentity()
		}
		if f.record, found = known[identity]; !found {
			f.record = history.Import{Source: cfg.Name, Epoch: max(epochOf(&head), lastEpoch+1), Identity: identity, ServerID: head.ServerID}
			for taken[f.record.Epoch] {
				f.record.Epoch++
			}
		}
		lastEpoch, taken[f.record.Epoch] = f.record.Epoch, true
		if err := f.assess(ctx, cfg, store); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (cfg *Config) hasRules() bool {
	return len(cfg.Columns.Describe())+len(cfg.Precedent.Rules)+len(cfg.Precedent.Definitions) > 0
}

// epochOf returns the time of a file's first commit. Where that is in whole
// seconds, the GTID's number orders the files of one second.
func epochOf(h *ingest.FileHead) uint64 {
	epoch := uint64(h.First.Immediate)
	if h.First.Coarse {
		epoch += h.First.GTID.Number % 1e6
	}
	return epoch
}

func (f *file) assess(ctx context.Context, cfg Config, store *history.Store) error {
	r := &f.record
	if r.Changes > 0 {
		held, err := store.Extent(ctx, r.Range())
		if err != nil {
			return err
		}
		f.had = held.Changes
	}
	before, now := selection(r.Include, r.Exclude, r.Shards), selection(cfg.Include, cfg.Exclude, cfg.Shards)
	rules := cfg.Columns.Describe()
	switch {
	case f.had > 0 && slices.ContainsFunc(rules, func(rule string) bool { return !slices.Contains(r.ColumnRules, rule) }):
		return fmt.Errorf("%s was imported as %s with other column rules (%s), and history keeps it so: to protect it, run DELETE FROM history_rows WHERE source = '%[2]s' and import it again",
			f.Path, cfg.Name, cmp.Or(strings.Join(r.ColumnRules, ", "), "none"))
	case before != now && f.had > 0:
		return fmt.Errorf("%s was imported as %s with %s, and its changes would be numbered differently with %s: "+
			"give the same flags as then, or add what history lacks under another --name, with --skip-overlap", f.Path, cfg.Name, before, now)
	case cfg.Until != 0 && f.begins() > cfg.Until:
		f.settled = Later
	case f.had < r.Changes:
		f.warn("history had only %d of the %d changes imported earlier, as the rest expired or were deleted, so it was imported again", f.had, r.Changes)
		f.forget()
	case before != now:
		f.forget()
	case !r.Writing && r.WholeSize == f.Size:
		f.settled = Unchanged
	}
	r.File, r.Include, r.Exclude, r.Shards = f.Name, cfg.Include, cfg.Exclude, cfg.Shards
	r.ColumnRules = slices.Compact(slices.Sorted(slices.Values(append(rules, cfg.Columns.Unlifted(r.ColumnRules)...))))
	return nil
}

// forget has the file imported from its start.
func (f *file) forget() {
	r := &f.record
	f.had, r.Position, r.GSN, r.Changes, r.GTIDs, r.Writing = 0, 0, 0, 0, "", true
}

// selection spells a filter as its flags. Only the order of shard rules matters.
func selection(include, exclude, shards []string) string {
	set := func(patterns []string) []string { return slices.Compact(slices.Sorted(slices.Values(patterns))) }
	var flags []string
	for i, values := range [...][]string{set(include), set(exclude), shards} {
		if len(values) > 0 {
			flags = append(flags, fmt.Sprintf("--%s '%s'", [...]string{"include", "exclude", "shards"}[i], strings.Join(values, ",")))
		}
	}
	if flags == nil {
		return "no filter"
	}
	return strings.Join(flags, " ")
}
