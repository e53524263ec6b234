package kafka

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Spec is a topic as Tidemark creates it.
type Spec struct {
	Name       string            `json:"name"`
	Partitions int32             `json:"partitions"`
	Settings   map[string]string `json:"settings"`
	// Single is set where there must be one partition and no more.
	Single bool `json:"-"`
}

// LogSpec is a topic whose every record counts, until it expires.
func LogSpec(name string, partitions int32, retention time.Duration, maxRecordBytes int) Spec {
	return Spec{Name: name, Partitions: partitions, Settings: map[string]string{
		"cleanup.policy":    "delete",
		"retention.ms":      strconv.FormatInt(retention.Milliseconds(), 10),
		"max.message.bytes": strconv.Itoa(maxRecordBytes),
	}}
}

// StateSpec is a topic whose last record for each key must never expire.
func StateSpec(name string, maxRecordBytes int) Spec {
	return Spec{Name: name, Partitions: 1, Single: true, Settings: map[string]string{
		"cleanup.policy":    "compact",
		"segment.bytes":     strconv.Itoa(64 << 20), // only closed segments are compacted
		"max.message.bytes": strconv.Itoa(maxRecordBytes),
	}}
}

// SettingsText lists the settings as name=value.
func (s Spec) SettingsText() []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		pairs = append(pairs, name+"="+s.Settings[name])
	}
	return pairs
}

// Check adds the ways in which an existing topic could lose what s must keep.
func (s Spec) Check(found *run.Findings, t *Topic) {
	policy := t.Settings["cleanup.policy"]
	switch want := s.Settings["cleanup.policy"]; {
	case want == "compact" && strings.Contains(policy, "delete") && (t.Settings["retention.ms"] != "-1" || t.Settings["retention.bytes"] != "-1"):
		found.Fail(AlterCommand(s.Name, "cleanup.policy=compact"),
			"topic %s has cleanup.policy=%s with a limit on retention, which could expire a checkpoint or a table definition", s.Name, policy)
	case want == "delete" && strings.Contains(policy, "compact"):
		found.Fail(AlterCommand(s.Name, "cleanup.policy=delete"),
			"topic %s has cleanup.policy=%s, which drops all but the last change of each row", s.Name, policy)
	}
	if s.Single && t.Partitions != 1 {
		found.Fail("create it again with one partition", "topic %s has %d partitions and must have 1", s.Name, t.Partitions)
	}
	if t.Settings["unclean.leader.election.enable"] == "true" {
		found.Warn(AlterCommand(s.Name, "unclean.leader.election.enable=false"),
			"topic %s allows unclean leader elections, which lose committed records", s.Name)
	}
	if t.Replicas < min(t.Brokers, 3) {
		found.Warn("add replicas with kafka-reassign-partitions.sh", "topic %s has %d replicas in a cluster of %d brokers", s.Name, t.Replicas, t.Brokers)
	}
	if t.Replicas > 2 && t.Settings["min.insync.replicas"] == "1" {
		found.Warn(AlterCommand(s.Name, "min.insync.replicas=2"), "topic %s accepts records that only one broker holds", s.Name)
	}
}

// AlterCommand returns the command that changes a topic's setting.
func AlterCommand(topic, setting string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server BROKER --alter --entity-type topics --entity-name %s --add-config %s", topic, setting)
}
