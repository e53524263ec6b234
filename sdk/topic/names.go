// Package topic describes what Tidemark keeps in Kafka: the names of topics,
// the keys and headers of records, and the ledger with its sums.
package topic

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/zeebo/xxh3"
)

// Namespace prefixes every topic, group and transactional id of a deployment.
type Namespace string

// DefaultNamespace is used where none is given.
const DefaultNamespace Namespace = "cdc"

var (
	// Dots are left out: Kafka refuses names that differ only in '.' and '_'.
	illegal  = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	reserved = regexp.MustCompile(`-(notices|overflow|ledger|state|schemas|control|dead-letters)$`)
)

// CheckName accepts what can stand as one part of a topic's name.
func CheckName(name string) error {
	if name == "" || len(name) > 100 || illegal.MatchString(name) {
		return fmt.Errorf("%q must be 1 to 100 letters, digits, '_' or '-'", name)
	}
	return nil
}

// Check refuses a namespace that Kafka would, or whose topics could be taken
// for those of another namespace.
func (n Namespace) Check() error {
	if suffix := reserved.FindString(string(n)); suffix != "" {
		return fmt.Errorf("%q must not end in %q, which marks Tidemark's own topics", n, suffix)
	}
	return CheckName(string(n))
}

// Data returns the topic of a logical database's row changes.
func (n Namespace) Data(database string) string { return string(n) + "." + legalName(database) }

// Notices returns the topic of a logical database's notices. Without a
// database, it returns the topic of notices about a whole source.
func (n Namespace) Notices(database string) string { return n.beside("-notices", database) }

// Overflow returns the topic of the pieces of a logical database's changes that
// are too large for one record. Without a database, it is that of Notices("").
func (n Namespace) Overflow(database string) string { return n.beside("-overflow", database) }

func (n Namespace) beside(kind, database string) string {
	if database == "" {
		return string(n) + kind
	}
	return string(n) + kind + "." + legalName(database)
}

// Ledger returns the topic of a source's ledger entries.
func (n Namespace) Ledger(source string) string { return string(n) + "-ledger." + source }

// State returns the topic of a source's checkpoints.
func (n Namespace) State(source string) string { return string(n) + "-state." + source }

// Schemas returns the topic of table definitions, keyed by version.
func (n Namespace) Schemas() string { return string(n) + "-schemas" }

// Control returns the topic of operators' requests about sources.
func (n Namespace) Control() string { return string(n) + "-control" }

// DeadLetters returns the topic of what a subscription has passed without delivering.
func (n Namespace) DeadLetters(subscription string) string {
	return string(n) + "-dead-letters." + subscription
}

// NotifyGroup returns the consumer group of a subscription.
func (n Namespace) NotifyGroup(subscription string) string {
	return string(n) + "-notify." + subscription
}

// TransactionalID returns the id by which a source's captures fence each other.
func (n Namespace) TransactionalID(source string) string { return string(n) + "-capture." + source }

// LoaderGroup returns the consumer group of the loaders.
func (n Namespace) LoaderGroup() string { return string(n) + "-loader" }

// ChangesPattern returns a regular expression for all data and notice topics.
func (n Namespace) ChangesPattern() string {
	return "^" + regexp.QuoteMeta(string(n)) + `(\..+|-notices|-notices\..+)$`
}

// legalName adds a hash to a name that it has to alter, to keep names apart.
func legalName(database string) string {
	if !illegal.MatchString(database) {
		return database
	}
	kept := strings.Trim(illegal.ReplaceAllString(database, "_"), "_")
	return strings.TrimPrefix(fmt.Sprintf("%s-%08x", kept, uint32(xxh3.HashString(database))), "-")
}
