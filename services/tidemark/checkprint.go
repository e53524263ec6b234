package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

func (r *checkReport) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "Topics (capture and notify create them where they may; otherwise request them, with 3 replicas and min.insync.replicas=2)")
	for _, spec := range r.Topics {
		fmt.Fprintf(w, "  %s\tpartitions=%d\t%s\n", spec.Name, spec.Partitions, strings.Join(spec.SettingsText(), " "))
	}
	fmt.Fprintln(w, "\nACLs (Create is needed only if a service is to create its topics)")
	for _, acl := range r.ACLs {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\n", acl.Service, acl.Resource, acl.Pattern, acl.Name, strings.Join(acl.Operations, ", "))
	}
	problems, warnings := 0, 0
	for _, part := range r.Parts {
		fmt.Fprintf(w, "\n%s: %s\n", part.Name, oneLine(part.Detail))
		if part.Checked && len(part.Findings) == 0 {
			fmt.Fprintln(w, "  ok")
		}
		for _, finding := range part.Findings {
			label, count := "PROBLEM", &problems
			if finding.Warning {
				label, count = "warning", &warnings
			}
			*count++
			fmt.Fprintf(w, "  %s  %s\n", label, oneLine(finding.Problem))
			if finding.Fix != "" {
				fmt.Fprintf(w, "      fix  %s\n", oneLine(finding.Fix))
			}
		}
		printCascades(w, part.Cascades)
	}
	fmt.Fprintf(w, "\nProblems: %d. Warnings: %d.\n", problems, warnings)
	return w.Flush()
}

func printCascades(w io.Writer, keys []ingest.CascadingKey) {
	if len(keys) == 0 {
		return
	}
	fmt.Fprintln(w, "  Foreign keys that cascade to captured tables. MySQL does not log those rows, so quality heals the tables by reading them again.")
	list := func(names []change.Name) string {
		texts := make([]string, len(names))
		for i, name := range names {
			texts[i] = name.String()
		}
		return oneLine(cmp.Or(strings.Join(texts, ", "), "-"))
	}
	columns := func(table change.Name, names []string) string {
		return oneLine(fmt.Sprintf("%s (%s)", table, strings.Join(names, ", ")))
	}
	fmt.Fprintln(w, "    PARENT\tCHILD\tA DELETE REACHES\tAN UPDATE REACHES")
	for _, k := range keys {
		fmt.Fprintf(w, "    %s\t%s\t%s\t%s\n", columns(k.Parent, k.ParentColumns), columns(k.Child, k.ChildColumns), list(k.OnDelete), list(k.OnUpdate))
	}
}
