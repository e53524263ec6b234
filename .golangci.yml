version: "2"

run:
  timeout: 15m
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tidemark-cdc/tidemark]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    generated: strict
    presets: [std-error-handling]

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports point down: tidemark, the services, insight, proof, store, source, platform,
    # sdk/consumer, sdk/format and sdk/topic, sdk/value and sdk/change, proto and schemas.
    # Each rule names a layer, and the files below it, which may not import it.
    depguard:
      rules:
        e2e:
          list-mode: lax
          files: ["$all", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/e2e
              desc: the product must build without the test module
        capture:
          list-mode: lax
          files: ["$all", "!**/services/capture/**", "!**/services/tidemark/**", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/capture
              desc: only the command line imports a service
        loader:
          list-mode: lax
          files: ["$all", "!**/services/loader/**", "!**/services/tidemark/**", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/loader
              desc: only the command line imports a service
        quality:
          list-mode: lax
          files: ["$all", "!**/services/quality/**", "!**/services/tidemark/**", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/quality
              desc: only the command line imports a service
        importer:
          list-mode: lax
          files: ["$all", "!**/services/importer/**", "!**/services/tidemark/**", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/importer
              desc: only the command line imports a service
        console:
          list-mode: lax
          files: ["$all", "!**/services/console/**", "!**/services/tidemark/**", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/console
              desc: only the command line imports a service
        lake:
          list-mode: lax
          files: ["$all", "!**/services/lake/**", "!**/services/tidemark/**", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/lake
              desc: only the command line imports a service
        notify:
          list-mode: lax
          files: ["$all", "!**/services/notify/**", "!**/services/tidemark/**", "!**/services/e2e/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/notify
              desc: only the command line imports a service
        insight:
          list-mode: lax
          files: ["**/services/internal/{proof,store,source,platform}/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/internal/insight
              desc: imports point down
        proof:
          list-mode: lax
          files: ["**/services/internal/{store,source,platform}/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/internal/proof
              desc: imports point down
        store:
          list-mode: lax
          files: ["**/services/internal/{source,platform}/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/internal/store
              desc: imports point down
        source:
          list-mode: lax
          files: ["**/services/internal/platform/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services/internal/source
              desc: imports point down
        services:
          list-mode: lax
          files: ["**/sdk/**", "**/proto/**", "**/schemas/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/services
              desc: the SDK stands alone
        consumer:
          list-mode: lax
          files: ["**/sdk/{format,topic,value,change}/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/sdk/consumer
              desc: imports point down
        wire:
          list-mode: lax
          files: ["**/sdk/{value,change}/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/sdk/format
              desc: imports point down
            - pkg: github.com/tidemark-cdc/tidemark/sdk/topic
              desc: imports point down
        sdk:
          list-mode: lax
          files: ["**/proto/**", "**/schemas/**"]
          deny:
            - pkg: github.com/tidemark-cdc/tidemark/sdk
              desc: imports point down
