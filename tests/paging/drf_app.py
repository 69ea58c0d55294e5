"""Django REST framework with its three pagination styles over the same orders: ``drf_app.py PORT``."""

import sys
from decimal import Decimal

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="throwaway",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "orders.db"}},
    MIDDLEWARE=["django.middleware.gzip.GZipMiddleware"],
    REST_FRAMEWORK={"PAGE_SIZE": 40, "UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": []},
)
django.setup()


def routes():
    from django.db import connection, models
    from django.urls import path
    from rest_framework import generics, pagination, renderers, serializers

    class Order(models.Model):
        name = models.TextField()
        price = models.DecimalField(max_digits=10, decimal_places=2)

        class Meta:
            app_label = "shop"
            ordering = ("id",)

    class Serializer(serializers.ModelSerializer):
        class Meta:
            model = Order
            fields = "__all__"

    class CappedOffset(pagination.LimitOffsetPagination):
        max_limit = 50

    class ById(pagination.CursorPagination):
        ordering = "id"

    with connection.schema_editor() as editor:
        editor.create_model(Order)
    Order.objects.bulk_create(Order(id=n, name=f"pão {n}", price=Decimal(n) / 100) for n in range(1, 241))
    common = {
        "queryset": Order.objects.all(),
        "serializer_class": Serializer,
        "renderer_classes": [renderers.JSONRenderer],
    }
    styles = {"numbered": pagination.PageNumberPagination, "offset": CappedOffset, "cursor": ById}
    return [
        path(name, generics.ListAPIView.as_view(pagination_class=style, **common))
        for name, style in styles.items()
    ]


if __name__ == "__main__":
    from django.core.servers.basehttp import run
    from django.core.wsgi import get_wsgi_application

    urlpatterns = routes()
    run("127.0.0.1", int(sys.argv[1]), get_wsgi_application(), threading=True)
