package mysql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// grants is what the account may do, by itself or through its active roles.
type grants struct {
	// account is quoted, ready for GRANT.
	account string
	global  []string
	// The rest are about SELECT alone. Databases are LIKE patterns.
	databases, revokedDatabases []string
	tables                      []change.Name
}

func (s *Server) readGrants() (grants, error) {
	me, err := s.queryRow("SELECT CURRENT_USER() AS account")
	if err != nil {
		return grants{}, err
	}
	at := max(strings.LastIndexByte(me["account"], '@'), 0)
	g := grants{account: QuoteName(me["account"][:at]) + "@" + QuoteName(strings.TrimPrefix(me["account"][at:], "@"))}
	rows, err := s.Query("SHOW GRANTS")
	for _, row := range rows {
		for _, line := range row {
			g.add(line)
		}
	}
	return g, err
}

// The server's settings decide how it quotes a name.
const printedName = "(`(?:[^`]|``)+`" + `|"(?:[^"]|"")+"|[^. ]+)`

var grantLine = regexp.MustCompile(`(?s)^(GRANT|REVOKE) (.+?) ON ` + printedName + `\.` + printedName + ` (?:TO|FROM) `)

func (g *grants) add(line string) {
	parts := grantLine.FindStringSubmatch(line)
	if parts == nil {
		return
	}
	privileges, database, table := strings.Split(parts[2], ", "), parts[3], parts[4]
	switch {
	case database == "*":
		g.global = append(g.global, privileges...)
	case !includesPrivilege(privileges, "SELECT"):
	case parts[1] == "REVOKE":
		g.revokedDatabases = append(g.revokedDatabases, unquoteName(database))
	case table == "*":
		g.databases = append(g.databases, unquoteName(database))
	default:
		g.tables = append(g.tables, change.Name{Database: unquoteName(database), Table: unquoteName(table)})
	}
}

func unquoteName(name string) string {
	if quote := name[:1]; len(name) > 2 && (quote == "`" || quote == `"`) {
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	}
	return name
}

func includesPrivilege(privileges []string, name string) bool {
	return slices.Contains(privileges, name) || slices.Contains(privileges, "ALL PRIVILEGES")
}

func (g *grants) hasGlobal(privilege string) bool { return includesPrivilege(g.global, privilege) }

// selector returns whether the account may read a table.
func (g *grants) selector() func(change.Name) bool {
	databases, everything := like(g.databases...), g.hasGlobal("SELECT")
	return func(n change.Name) bool {
		return everything && !slices.Contains(g.revokedDatabases, n.Database) || databases.MatchString(n.Database) || slices.Contains(g.tables, n)
	}
}

// covers reports whether the account may read every table that a pattern could
// name. A wildcard is tried as nothing, and as more than a name can hold.
func (g *grants) covers(pattern change.Pattern) bool {
	written, _ := pattern.Literal()
	canSelect := g.selector()
	for _, filling := range []string{"", strings.Repeat("\x00", 65)} {
		fill := strings.NewReplacer("*", filling, "?", "\x00").Replace
		if !canSelect(change.Name{Database: fill(written.Database), Table: fill(written.Table)}) {
			return false
		}
	}
	return true
}

func (g *grants) grant(privilege, on string) string {
	return fmt.Sprintf("GRANT %s ON %s TO %s;", privilege, on, g.account)
}

func (g *grants) reportMissing(found *run.Findings, privilege string) {
	finding := run.Finding{Problem: "the account lacks " + privilege, Fix: g.grant(privilege, "*.*")}
	if !slices.Contains(*found, finding) {
		found.Add(finding)
	}
}

// monitorPrivileges names what it takes to ask about the log, and about replication.
func (s *Server) monitorPrivileges() (log, channels string) {
	switch {
	case !s.MariaDB():
		return "REPLICATION CLIENT", "REPLICATION CLIENT"
	case s.atLeast(10, 5, 9):
		return "BINLOG MONITOR", "SLAVE MONITOR"
	default:
		return "BINLOG MONITOR", "REPLICATION SLAVE ADMIN"
	}
}

// checkSelect takes the captured tables that the account can see. Those that it
// cannot see are the danger, so it judges the patterns too.
func (s *Server) checkSelect(found *run.Findings, g *grants, filter change.Filter, tables []change.Name) {
	grantAll := g.grant("SELECT", "*.*")
	if !g.hasGlobal("SELECT") {
		found.Warn(grantAll, "the account lacks SELECT on *.*, so foreign keys that cascade in tables it cannot read go unnoticed")
	}
	if s.FullMetadata() {
		return
	}
	const why = "binlog_row_metadata is not FULL, so definitions are read from the server, and the account lacks SELECT on %s"
	canSelect := g.selector()
	if unreadable := slices.DeleteFunc(slices.Clone(tables), canSelect); len(unreadable) > 0 {
		found.Fail(grantAll, why, Some(unreadable))
		return
	}
	if len(filter.Include) == 0 && !g.hasGlobal("SELECT") {
		found.Fail(grantAll+" -- or choose databases with --include", why, "all databases")
	}
	for _, pattern := range filter.Include {
		if g.covers(pattern) {
			continue
		}
		if slices.ContainsFunc(tables, namedBy(pattern, filter)) {
			found.Warn(grantAll, why, fmt.Sprintf("some tables that %q could match", pattern))
		} else {
			found.Fail(grantAll, why, fmt.Sprintf("the tables that %q names", pattern))
		}
	}
}
