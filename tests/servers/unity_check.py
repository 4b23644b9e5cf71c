"""Checks a new mock of Unity Catalog, whose URL is the argument, with the official `unitycatalog-client`.

That client is generated from the specification. It builds each request, and validates each answer.
"""

import asyncio
import sys
from collections.abc import Awaitable

from unitycatalog import client as unity


def connect(url: str, token: str) -> unity.ApiClient:
    configuration = unity.Configuration(host=f"{url}/api/2.1/unity-catalog")
    return unity.ApiClient(configuration, header_name="Authorization", header_value=f"Bearer {token}")


async def status_of(request: Awaitable[object]) -> int:
    try:
        await request
    except unity.ApiException as refusal:
        return int(refusal.status)
    return 200


async def create_tables(admin: unity.ApiClient) -> dict[str, str]:
    """Makes a table in each kind of store, and returns their ids."""
    await unity.CatalogsApi(admin).create_catalog(unity.CreateCatalog(name="main"))
    await unity.SchemasApi(admin).create_schema(unity.CreateSchema(name="shop", catalog_name="main"))
    locations = {
        "azure": "abfss://lake@account.dfs.core.windows.net/t",
        "google": "gs://bucket/t",
        "local": "file:///t",
        "s3": "s3://bucket/t",
    }
    column = unity.ColumnInfo(name="id", type_text="int", type_name="INT", position=0, partition_index=0)
    ids = {}
    for name, location in locations.items():
        request = unity.CreateTable(
            name=name,
            catalog_name="main",
            schema_name="shop",
            table_type="EXTERNAL",
            data_source_format="DELTA",
            columns=[column],
            storage_location=location,
        )
        ids[name] = (await unity.TablesApi(admin).create_table(request)).table_id
        assert (await unity.TablesApi(admin).get_table(f"main.shop.{name}")).columns == [column]
    return ids


async def check_listings(admin: unity.ApiClient, names: list[str]) -> None:
    assert [catalog.name for catalog in (await unity.CatalogsApi(admin).list_catalogs()).catalogs] == ["main"]
    assert (await unity.CatalogsApi(admin).get_catalog("main")).owner == "admin"
    assert [schema.name for schema in (await unity.SchemasApi(admin).list_schemas("main")).schemas] == ["shop"]
    assert (await unity.SchemasApi(admin).get_schema("main.shop")).full_name == "main.shop"
    first = await unity.TablesApi(admin).list_tables("main", "shop")
    second = await unity.TablesApi(admin).list_tables("main", "shop", page_token=first.next_page_token)
    assert [table.name for table in first.tables + second.tables] == names
    assert second.next_page_token is None
    assert await status_of(unity.TablesApi(admin).get_table("main.shop.none")) == 404


async def vend(client: unity.ApiClient, table_id: str) -> unity.TemporaryCredentials:
    request = unity.GenerateTemporaryTableCredential(table_id=table_id, operation="READ")
    return await unity.TemporaryCredentialsApi(client).generate_temporary_table_credentials(request)


async def check_credentials(admin: unity.ApiClient, ids: dict[str, str]) -> None:
    amazon = await vend(admin, ids["s3"])
    assert amazon.aws_temp_credentials.session_token and amazon.expiration_time
    assert (await vend(admin, ids["azure"])).azure_user_delegation_sas.sas_token
    assert (await vend(admin, ids["google"])).gcp_oauth_token.oauth_token
    assert (await vend(admin, ids["local"])).to_dict() == {}


async def check_privileges(admin: unity.ApiClient, reader: unity.ApiClient, table_id: str) -> None:
    needed = [
        (unity.SecurableType.CATALOG, "main", "USE CATALOG"),
        (unity.SecurableType.SCHEMA, "main.shop", "USE SCHEMA"),
        (unity.SecurableType.TABLE, "main.shop.s3", "SELECT"),
    ]
    grants = unity.GrantsApi(admin)
    for kind, name, privilege in needed:
        assert await status_of(vend(reader, table_id)) == 403
        change = unity.PermissionsChange(principal="reader", add=[privilege], remove=[])
        await grants.update(kind, name, unity.UpdatePermissions(changes=[change]))
        (assignment,) = (await grants.get(kind, name, principal="reader")).privilege_assignments
        assert assignment.privileges == [privilege]
    assert await status_of(vend(reader, table_id)) == 200

    change = unity.PermissionsChange(principal="reader", add=["MODIFY"], remove=["SELECT"])
    await grants.update(unity.SecurableType.TABLE, "main.shop.s3", unity.UpdatePermissions(changes=[change]))
    assert await status_of(unity.TablesApi(reader).get_table("main.shop.s3")) == 200
    assert await status_of(vend(reader, table_id)) == 403


async def main(url: str) -> None:
    async with connect(url, "pass-of-admin") as admin, connect(url, "pass-of-reader") as reader:
        ids = await create_tables(admin)
        await check_listings(admin, list(ids))
        await check_credentials(admin, ids)
        await check_privileges(admin, reader, ids["s3"])
    async with connect(url, "wrong") as stranger:
        assert await status_of(unity.CatalogsApi(stranger).list_catalogs()) == 401


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
