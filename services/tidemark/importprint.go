package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/tidemark-cdc/tidemark/services/importer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// alignedRows is how many rows are held in order to line up their columns.
const alignedRows = 1000

type importSummary struct {
	Source   string                `json:"source"`
	Files    []importer.FileReport `json:"files"`
	Changes  uint64                `json:"changes"`
	Added    uint64                `json:"added"`
	Warnings int                   `json:"warnings"`
	Seconds  float64               `json:"seconds"`
}

func (s *importSummary) add(f importer.FileReport) {
	s.Files, s.Changes, s.Added, s.Warnings = append(s.Files, f), s.Changes+f.Changes, s.Added+f.Added, s.Warnings+len(f.Warnings)
}

func (s *importSummary) print(out io.Writer) {
	if len(s.Files) == 0 {
		return
	}
	fmt.Fprintf(out, "Added %d changes in %.1f s. History has %d from these files, as the source %s.", s.Added, s.Seconds, s.Changes, s.Source)
	if s.Warnings > 0 {
		fmt.Fprint(out, " See the warnings above.")
	}
	fmt.Fprintln(out)
}

// print leaves out to the query's result alone, if there is one.
func (c *importCommand) print(ctx context.Context, out io.Writer, summary *importSummary, server *importServer) error {
	buffered := bufio.NewWriter(out)
	var err error
	switch {
	case c.json:
		err = printImportJSON(ctx, buffered, summary, server.Config, c.query)
	case c.query != "":
		summary.print(os.Stderr)
		err = printRows(ctx, buffered, server.Config, c.query)
	default:
		summary.print(buffered)
		if server.engine != nil && !c.keepServing {
			fmt.Fprintf(buffered, "Query it with: tidemark import --data-dir %s --query 'SELECT * FROM history LIMIT 5', or --serve\n", shellWord(c.dataDir))
		}
	}
	return errors.Join(err, buffered.Flush())
}

func printImportJSON(ctx context.Context, out *bufio.Writer, summary *importSummary, server clickhouse.Config, query string) error {
	text, err := json.Marshal(summary)
	if err != nil {
		return err
	}
	if query == "" {
		_, err := out.Write(append(text, '\n'))
		return err
	}
	// The rows may be too many to hold, so the object is written by hand.
	fmt.Fprintf(out, `%s,"rows":[`, text[:len(text)-1])
	defer fmt.Fprintln(out, "]}")
	separator := ""
	return clickhouse.Ask(ctx, server, query, func(names []string, values []any) error {
		members := make([]string, len(values))
		for i, value := range values {
			members[i] = valueJSON(names[i]) + ":" + valueJSON(value)
		}
		_, err := fmt.Fprintf(out, "%s\n{%s}", separator, strings.Join(members, ","))
		separator = ","
		return err
	})
}

func printRows(ctx context.Context, out io.Writer, server clickhouse.Config, query string) error {
	table, rows := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	err := clickhouse.Ask(ctx, server, query, func(names []string, values []any) error {
		cells := make([]string, len(values))
		if rows == 0 {
			for i, name := range names {
				cells[i] = valueText(name)
			}
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
		for i, value := range values {
			cells[i] = valueText(value)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
		if rows++; rows%alignedRows == 0 {
			return table.Flush()
		}
		return nil
	})
	if err == nil && rows == 0 {
		fmt.Fprintln(os.Stderr, "The query returned no rows.")
	}
	return errors.Join(err, table.Flush())
}

func valueText(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case string:
		return oneLine(strings.ToValidUTF8(v, "\uFFFD"))
	default:
		return oneLine(strings.Trim(valueJSON(v), `"`))
	}
}

func valueJSON(value any) string {
	if numbers, ok := value.([]uint8); ok { // an array, which encoding/json would take for binary data
		return strings.ReplaceAll(fmt.Sprintf("%d", numbers), " ", ",")
	}
	text, err := json.Marshal(value)
	if err != nil { // NaN, for one
		text, _ = json.Marshal(fmt.Sprint(value))
	}
	return string(text)
}
