package kafka

// ACL is a permission that a service needs, in the words of kafka-acls.sh.
type ACL struct {
	Service string `json:"service"`
	// Resource is "topic", "group" or "transactional-id".
	Resource string `json:"resource"`
	// Pattern is "literal" or "prefixed".
	Pattern    string   `json:"pattern"`
	Name       string   `json:"name"`
	Operations []string `json:"operations"`
}

// Literal returns a permission on one resource.
func Literal(service, resource, name string, operations ...string) ACL {
	return ACL{service, resource, "literal", name, operations}
}

// ChangeTopics returns permissions on all data, notices and overflow topics.
func (c Config) ChangeTopics(service string, operations ...string) []ACL {
	return []ACL{
		{service, "topic", "prefixed", string(c.Namespace) + ".", operations},
		{service, "topic", "prefixed", c.Namespace.Notices(""), operations},
		{service, "topic", "prefixed", c.Namespace.Overflow(""), operations},
	}
}
