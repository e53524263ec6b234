<clickhouse>
    <profiles>
        <default>
            <!-- Idle connections notice a shutdown this many seconds late. -->
            <poll_interval>1</poll_interval>
        </default>
        <engine>
            <max_sessions_for_user>1</max_sessions_for_user>
        </engine>
    </profiles>
    <users>
        <!-- The engine starts as this user, who cannot have a password. Withholding grants is not
             enough, since the scalar function file() needs none. So the user may have one session,
             which the engine takes before it opens the listeners. -->
        <default>
            <password/>
            <profile>engine</profile>
            <networks><ip>127.0.0.1</ip></networks>
            <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
        </default>
        <tidemark>
            <password_sha256_hex>PASSWORD_SHA256</password_sha256_hex>
            <profile>default</profile>
            <networks><ip>127.0.0.1</ip></networks>
            <access_management>1</access_management>
        </tidemark>
    </users>
</clickhouse>
