<clickhouse>
    <users_config>users.xml</users_config>

    <!-- The engine's local mode shrinks these pools until mutations and TTL merges starve. -->
    <background_pool_size>16</background_pool_size>
    <background_schedule_pool_size>32</background_schedule_pool_size>
    <background_common_pool_size>4</background_common_pool_size>

    <!-- The machine is shared with whatever else its user runs. -->
    <max_server_memory_usage_to_ram_ratio>0.5</max_server_memory_usage_to_ram_ratio>
</clickhouse>
