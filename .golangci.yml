version: "2"

run:
  build-tags: [full, lambda.norpc, netgo, osusergo]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/siltdb/silt]

issues:
  max-same-issues: 0
  max-issues-per-linter: 0

linters:
  default: standard
  enable: [containedctx, depguard, errorlint, gochecknoinits, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      # This is about the "0 == 0" that cgo generates around a call, not about our code.
      - {path: shared/query/duck/, linters: [gocritic], text: "^dupSubExpr", source: 'C\.duckdb_'}
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down only. Each rule lists the layers that are above its files.
    depguard:
      rules:
        product:
          files: ["**/shared/**", "**/functions/**"]
          deny:
            - {pkg: github.com/siltdb/silt/tests, desc: the product does not import its tests}
            - {pkg: github.com/VictoriaMetrics, desc: a peer to measure against}
            - {pkg: github.com/grafana/loki, desc: under the AGPL}
            - {pkg: github.com/grafana/mimir, desc: under the AGPL}
            - {pkg: github.com/grafana/tempo, desc: under the AGPL}
        cgo:
          files: ["!**/shared/query/duck/**", "!$test"]
          deny:
            - {pkg: github.com/duckdb, desc: only package duck imports it}
        api:
          files: ["**/shared/api/**"]
          deny:
            - &app {pkg: github.com/siltdb/silt/shared/app, desc: a higher layer}
        work:
          files: ["**/shared/ingest/**", "**/shared/query/**", "**/shared/maintain/**"]
          deny:
            - *app
            - &api {pkg: github.com/siltdb/silt/shared/api, desc: a higher layer}
        engines:
          files: ["**/shared/metrics/**", "**/shared/events/**"]
          deny:
            - *app
            - *api
            - &ingest {pkg: github.com/siltdb/silt/shared/ingest, desc: a higher layer}
            - &query {pkg: github.com/siltdb/silt/shared/query, desc: a higher layer}
            - &maintain {pkg: github.com/siltdb/silt/shared/maintain, desc: a higher layer}
        protocol:
          files: ["**/shared/snapshot/**", "**/shared/catalog/**", "**/shared/inbox/**", "**/shared/tenant/**", "**/shared/lease/**"]
          deny:
            - *app
            - *api
            - *ingest
            - *query
            - *maintain
            - &metrics {pkg: github.com/siltdb/silt/shared/metrics, desc: a higher layer}
            - &events {pkg: github.com/siltdb/silt/shared/events, desc: a higher layer}
        base:
          files:
            - "**/shared/objstore/**"
            - "**/shared/budget/**"
            - "**/shared/cache/**"
            - "**/shared/fault/**"
            - "**/shared/frame/**"
            - "**/shared/host/**"
            - "**/shared/layout/**"
          deny:
            - *app
            - *api
            - *ingest
            - *query
            - *maintain
            - *metrics
            - *events
            - {pkg: github.com/siltdb/silt/shared/lease, desc: a higher layer}
            - {pkg: github.com/siltdb/silt/shared/snapshot, desc: a higher layer}
            - {pkg: github.com/siltdb/silt/shared/catalog, desc: a higher layer}
            - {pkg: github.com/siltdb/silt/shared/inbox, desc: a higher layer}
            - {pkg: github.com/siltdb/silt/shared/tenant, desc: a higher layer}
