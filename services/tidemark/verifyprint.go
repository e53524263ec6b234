package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/verify"
)

const shownVerifications = 10

func progressOfVerify(p verify.Progress) string {
	switch {
	case p.Shard.Table == "":
		return p.Doing
	case p.Estimated > p.Rows:
		return fmt.Sprintf("%s %.40s: %d of about %d rows", p.Doing, oneLine(p.Shard.String()), p.Rows, p.Estimated)
	default:
		return fmt.Sprintf("%s %.40s: %d rows", p.Doing, oneLine(p.Shard.String()), p.Rows)
	}
}

func verdictText(v verify.Verdict) string {
	if v == verify.Unknown {
		return "cannot tell"
	}
	return string(v)
}

func printVerified(w io.Writer, report *verify.Report, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(report)
	}
	var text strings.Builder
	sources, counts := map[string]bool{}, map[verify.Verdict]int{}
	for _, s := range report.Shards {
		sources[s.Source] = true
		counts[s.Verdict]++
	}
	for _, s := range report.Shards {
		name := s.Table.String()
		if s.Name != s.Table && s.Name.Table != "" {
			name += " (" + s.Name.String() + ")"
		}
		if len(sources) > 1 {
			name += " on " + s.Source
		}
		fmt.Fprintf(&text, "%s: %s: %s", oneLine(name), verdictText(s.Verdict), oneLine(s.Summary()))
		if s.Lagging > 0 {
			fmt.Fprintf(&text, "; %d changed meanwhile", s.Lagging)
		}
		text.WriteByte('\n')
		printUncompared(&text, s.Uncompared)
		printDifferences(&text, &s)
		printRepair(&text, s.Repair)
	}
	if len(report.Shards) > 1 {
		var parts []string
		for _, v := range []verify.Verdict{verify.Equal, verify.Repaired, verify.Different, verify.Unknown} {
			if counts[v] > 0 {
				parts = append(parts, fmt.Sprint(counts[v], " ", v))
			}
		}
		fmt.Fprintln(&text, strings.Join(parts, ", "))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func printUncompared(w io.Writer, columns []verify.Uncompared) {
	var parts []string
	for _, c := range columns {
		why := string(c.Protection)
		if c.Protection == change.Hashed {
			why += ", and its hash-key is not set"
		}
		parts = append(parts, oneLine(c.Name)+" ("+why+")")
	}
	if parts != nil {
		fmt.Fprintln(w, "  not compared:", strings.Join(parts, ", "))
	}
}

func printDifferences(w io.Writer, s *verify.Shard) {
	quoted := func(text *string) string {
		if text == nil {
			return "NULL"
		}
		return strconv.Quote(*text)
	}
	unlisted := s.Missing + s.Extra + s.Different
	for _, d := range s.Keys {
		unlisted -= min(unlisted, max(d.Copies, 1))
		fmt.Fprintf(w, "  %-9s %s", d.Kind, oneLine(d.Key))
		if d.Key == "" {
			fmt.Fprintf(w, "%d of", d.Copies)
		}
		for _, c := range d.Columns {
			switch name := oneLine(c.Name); d.Kind {
			case verify.DifferentRow:
				fmt.Fprintf(w, "  %s: %s in MySQL, %s in the mirror", name, quoted(c.Source), quoted(c.Mirror))
			case verify.MissingRow:
				fmt.Fprintf(w, " %s=%s", name, quoted(c.Source))
			case verify.ExtraRow:
				fmt.Fprintf(w, " %s=%s", name, quoted(c.Mirror))
			}
		}
		fmt.Fprintln(w)
	}
	if unlisted > 0 {
		fmt.Fprintf(w, "  and %d more; --max-keys lists them\n", unlisted)
	}
}

func printRepair(w io.Writer, r *verify.Repair) {
	if r == nil {
		return
	}
	var done []string
	if r.Snapshot {
		done = append(done, "a snapshot")
	}
	for i, n := range []uint64{r.Reread, r.Deleted, r.Strays} {
		if n > 0 {
			done = append(done, fmt.Sprint(n, " ", []string{"published again", "deleted", "removed from ClickHouse"}[i]))
		}
	}
	if done != nil {
		fmt.Fprintln(w, "  repair:", strings.Join(done, ", "))
	}
	if r.Problem != "" {
		fmt.Fprintln(w, "  the repair failed:", oneLine(r.Problem))
	}
}

func showVerifications(w io.Writer, status *tidemarkv1.StatusResponse) {
	shown := status.GetVerifications()[:min(len(status.GetVerifications()), shownVerifications)]
	if len(shown) == 0 {
		return
	}
	fmt.Fprintln(w, "VERIFIED\tAT\tVERDICT\tDETAIL")
	for _, v := range shown {
		at := "-"
		if v.GetFinished() != nil {
			at = v.GetFinished().AsTime().Format(time.RFC3339)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", tableName(v), at, verdictText(verify.Verdict(v.GetVerdict())), oneLine(v.GetDetail()))
	}
	if more := int(status.GetScheduledVerifications()) - len(shown); more > 0 {
		fmt.Fprintf(w, "%d more tables are verified on schedule.\n", more)
	}
	fmt.Fprintln(w)
}
